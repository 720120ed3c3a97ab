"""Loop passes: unrolling, rotation, and moving invariant work out."""

from __future__ import annotations

from typing import Any

from labkit.compiler import arithmetic, ir
from labkit.compiler.types import Scalar
from labkit.simt.backend import code, flow, folding, ssa
from labkit.simt.backend.flow import Loop

MOST_TURNS = 64
MOST_UNROLLED = 500
"""Instructions that one loop may grow to; three times as many if that may turn a local array into registers."""
MOST_TURNS_OVER_LOCALS = 512
"""What NVIDIA's compiler is taken to unroll, with eight instructions for each, to turn a local array into registers."""
MOST_IN_KERNEL = 6_000
"""No unrolling takes a kernel past this."""
FACTOR = 4
MOST_IN_PARTLY_UNROLLED_BODY = 40
DEEP_FACTOR = 16
MOST_IN_DEEPLY_UNROLLED_BODY = 12
MOST_IN_COPIED_TEST = 24


def _size(instructions: Any) -> int:
    return sum(each.operation not in code.CHECKS and not code.is_part(each) for each in instructions)


def _passed(block: Any) -> tuple[Any, ...]:
    return block.terminator.operands


def mark_ranges(function: ir.Function, *, always: bool = False) -> None:
    """Add the work that Numba does for a ``range``: ``always``, or only if its ends are not constant."""
    defined = code.definitions(function)
    for loop in flow.loops(function):
        test = defined.get(getattr(loop.header.terminator, "condition", None))
        for counter, first, following in zip(
            loop.header.parameters, _passed(loop.entry), _passed(loop.latch), strict=True
        ):
            is_counter = code.is_counter(function, counter)
            if not is_counter or not test or test.operands[0] is not counter or following not in defined:
                continue
            if always or None in map(code.constant, (first, *test.operands[1:])):
                defined[following].operation = "next"
            if test.operation == "in_range":
                loop.entry.instructions.append(
                    ir.Instruction("range", None, test.operands[2:], test.location, test.detail)
                )


def _turns(loop: Loop, defined: dict[Any, ir.Instruction], most: int) -> int | None:
    """How often the loop's test passes, if constants alone decide that."""
    branch = loop.header.terminator
    if not isinstance(branch, ir.Branch) or (branch.if_true in loop.blocks) == (branch.if_false in loop.blocks):
        return None

    def value(operand: Any, known: dict[Any, Any], depth: int = 0) -> Any:
        if not isinstance(operand, ir.Register):
            return operand.value
        if operand not in known:
            source = defined.get(operand) if depth < 12 else None
            numbers = [value(each, known, depth + 1) for each in source.operands] if source else [None]
            known[operand] = None if None in numbers else code.constant(folding.evaluate(source, numbers))
        return known[operand]

    state = dict(zip(loop.header.parameters, map(code.constant, _passed(loop.entry)), strict=True))
    for turn in range(most + 1):
        known = dict(state)
        if (goes_on := value(branch.condition, known)) is None:
            return None
        if bool(goes_on) != (branch.if_true in loop.blocks):
            return turn
        passed = zip(state.items(), _passed(loop.latch), strict=True)
        state = {each: None if old is None else value(new, known) for (each, old), new in passed}
    return None


def unroll_eagerly(function: ir.Function) -> bool:
    """As NVIDIA's compiler does."""
    return unroll_fully(function, eagerly=True) or unroll_fully(function, outer=True, eagerly=True)


def unroll_fully(function: ir.Function, *, outer: bool = False, eagerly: bool = False) -> bool:
    """Write out the innermost loops that have few turns. `simplify` then removes their tests.

    With ``outer``, it is one loop around others that uses a local array, since their turns may then be known too.
    """
    defined, total = code.definitions(function), len(list(function.instructions()))
    chosen: list[tuple[Loop, int]] = []
    for loop in flow.loops(function):
        if loop.is_innermost == outer or (outer and chosen):
            continue
        work = loop.instructions()
        is_local = any(getattr(each.detail, "space", "") == "local" for each in work)
        most, allowed = MOST_TURNS, MOST_UNROLLED * (is_local if outer else 3 if is_local else 1)
        if eagerly and is_local and not outer:
            most, allowed = MOST_TURNS_OVER_LOCALS, 8 * MOST_TURNS_OVER_LOCALS
        turns = _turns(loop, defined, most)
        if turns is not None and turns * _size(work) <= allowed and total + turns * len(work) <= MOST_IN_KERNEL:
            total += turns * len(work)
            chosen.append((loop, turns))
    if not chosen:
        return False
    ssa.dissolve(function)
    for loop, turns in chosen:
        previous = loop.entry
        for _ in range(turns):
            copies = ssa.clone(function, loop.blocks)
            flow.retarget(previous, {loop.header: copies[loop.header]})
            for twin in copies.values():
                flow.retarget(twin, {block: copies[block] for block in loop.blocks[1:]})
            previous = copies[loop.latch]
        # The last test fails, so the loop's own header serves for it, and its body can go.
        way_out = next(block for block in loop.header.successors if block not in loop.blocks)
        loop.header.terminator = ir.Jump(way_out, (), loop.header.terminator.location)  # type: ignore[union-attr]
    ssa.construct(function)
    return True


def rotate(function: ir.Function) -> None:
    """Test once before each loop and then at the end of each turn, which saves a jump a turn."""
    chosen = [
        loop
        for loop in flow.loops(function)
        if any(block not in loop.blocks for block in loop.header.successors)
        and _size(loop.header.instructions) <= MOST_IN_COPIED_TEST
        and not any(each.operation in code.SYNCHRONISING for each in loop.header.instructions)
    ]
    if not chosen:
        return
    ssa.dissolve(function)
    for loop in chosen:
        flow.retarget(loop.entry, ssa.clone(function, [loop.header]))
    ssa.construct(function)


def hoist(function: ir.Function) -> None:
    """Move before a loop what is the same in every turn."""
    for loop in flow.loops(function):
        varying, work = loop.defined(), loop.instructions()
        writes: list[Any] = [each.detail for each in work if each.operation in ("st", "atom")]
        is_shared_with_others = any(each.operation in code.SYNCHRONISING for each in work)
        for block in loop.blocks:
            kept = []
            # What can fault moves only if the first turn was sure to reach it.
            is_certain = block is loop.header
            for each in block.instructions:
                memory: Any = each.detail
                is_steady = each.operation == "ld" and memory.is_plain and not any(map(memory.may_overlap, writes))
                may_move = each.operation in ("check", *arithmetic.OPERATIONS) or (
                    is_steady and not is_shared_with_others
                )
                if varying.isdisjoint(each.operands) and (each.pure or (is_certain and may_move)):
                    loop.entry.instructions.append(each)
                    varying.discard(each.result)
                else:
                    kept.append(each)
                    is_certain &= each.operation not in ("print", "assert", "endless")
            block.instructions = kept


def _counting(loop: Loop, defined: dict[Any, Any]) -> tuple[Any, Any, Any] | None:
    """For a rotated loop of one block that steps a counter to a fixed end: the counter, its step and the test."""
    branch, varying = loop.header.terminator, loop.defined()
    if len(loop.blocks) != 2 or loop.latch.instructions or getattr(branch, "if_true", None) is not loop.latch:
        return None
    test = defined.get(branch.condition)  # type: ignore[union-attr]
    if not test or test.operation not in ("lt", "le", "gt", "ge", "in_range") or test.detail.is_float:
        return None
    for counter, following in zip(loop.header.parameters, _passed(loop.latch), strict=True):
        add = defined.get(following)
        if following is not test.operands[0] or not add or add.operation not in ("add", "next"):
            continue
        step = add.operands[1]
        direction = (code.constant(step) or 0) * (1 if test.operation[0] == "l" else -1)
        if add.operands[0] is counter and varying.isdisjoint(test.operands[1:]) and step not in varying:  # noqa: SIM102
            if following.type.is_signed and (direction > 0 or test.operation == "in_range"):
                return counter, step, test
    return None


def _is_simple(work: list[Any], counter: Any) -> bool:
    """NVIDIA's compiler unrolls a short loop further if it counts in an ``int`` and its addresses step evenly."""
    loads = [each.detail for each in work if each.operation == "ld"]
    may_wrap = any(each.result and each.result.type is Scalar.UINT32 and each.pure for each in work)
    return (
        counter.type is Scalar.INT32
        and _size(work) <= MOST_IN_DEEPLY_UNROLLED_BODY
        and bool(loads)
        and all(each.is_plain and (each.space == "shared" or not may_wrap) for each in loads)
    )


def unroll_partly(function: ir.Function, *, deeply: bool = False, counts_turns: bool = False) -> bool:
    """Run several turns at once while that many are left, so that their loads can overlap.

    ``counts_turns`` adds the work that Numba's code does before such a loop over a ``range``.
    """
    factor = DEEP_FACTOR if deeply else FACTOR
    defined, total = code.definitions(function), len(list(function.instructions()))
    chosen = []
    for loop in flow.loops(function):
        work = loop.instructions()
        if _size(work) > MOST_IN_PARTLY_UNROLLED_BODY or any(each.operation in code.SYNCHRONISING for each in work):
            continue
        found = _counting(loop, defined) if total + factor * len(work) <= MOST_IN_KERNEL else None
        if found and (not deeply or _is_simple(work, found[0])):
            total += factor * len(work)
            chosen.append((loop, *found))
    if not chosen:
        return False
    for loop, *_ in chosen:
        _keep_last_values(function, loop)
    ssa.dissolve(function)
    for loop, counter, step, test in chosen:
        if counts_turns and defined[test.operands[0]].operation == "next":
            loop.entry.instructions.append(ir.Instruction("turns", None, (), test.location))
        _unroll(function, loop, counter, step, test, factor)
    ssa.construct(function)
    return True


def _keep_last_values(function: ir.Function, loop: Loop) -> None:
    """Unrolled turns end by setting the parameters for the next turn, so the code after the loop needs copies."""
    kept = {each: code.register(each.type) for each in loop.header.parameters}
    used = set()
    for step in (step for block in function.blocks if block not in loop.blocks for step in code.steps(block)):
        used.update(step.operands)
        code.rewrite(step, lambda operand: kept.get(operand, operand))
    for parameter in (each for each in kept if each in used):
        code.share_names(function, parameter, kept[parameter])
        loop.header.instructions.insert(0, code.move(kept[parameter], parameter, function.location))


def _unroll(function: ir.Function, loop: Loop, counter: Any, step: Any, test: Any, factor: int) -> None:
    location = test.location
    guard, unrolled, rest = code.block("guard"), code.block("unrolled"), code.block("rest")
    function.blocks += [guard, unrolled, rest]
    flow.retarget(loop.entry, {loop.header: guard})
    reach = code.pure("mul", Scalar.INT64, (step, code.whole(factor - 1)), location)
    guard.instructions = [reach]
    for _ in range(factor):
        for twin in ssa.clone(function, loop.blocks).values():
            unrolled.instructions += twin.instructions
    for block in (guard, unrolled):
        last = code.pure("add", Scalar.INT64, (counter, reach.result), location)
        fits: Any = code.pure(test.operation, Scalar.BOOL, (last.result, *test.operands[1:]), location, Scalar.INT64)
        block.instructions += [last, fits]
        block.terminator = ir.Branch(fits.result, unrolled, rest, location)
    # A loop that is entered runs at least once, whatever its test would say.
    remains = code.register(Scalar.BOOL)
    guard.instructions.append(code.move(remains, code.TRUE, location))
    unrolled.instructions.append(code.move(remains, test.result, location))
    rest.terminator = ir.Branch(remains, loop.header, loop.header.successors[1], location)


def sink_counters(function: ir.Function) -> None:
    """A ``for`` steps its counter at the start of a turn. Doing it just before it is needed saves a move."""
    users: dict[Any, list[ir.Block]] = {}
    for block in function.blocks:
        for step in code.steps(block):
            for operand in step.operands:
                users.setdefault(operand, []).append(block)
    parent, place = flow.dominators(function), {block: index for index, block in enumerate(function.blocks)}
    homes = {block: loop for loop in reversed(flow.loops(function)) for block in loop.blocks}
    for block in function.blocks:
        for each in list(block.instructions):
            names = function.variables.get(each.result, ())  # type: ignore[arg-type]
            if each.operation not in ("add", "next") or not any(name.startswith(ir.RANGE_COUNTER) for name in names):
                continue
            target, *others = users.get(each.result, [block])
            for other in others:
                while target is not other:
                    target, other = (parent[target], other) if place[target] > place[other] else (target, parent[other])
            if homes.get(target) is homes.get(block):
                block.instructions.remove(each)
                first_use = next(
                    (index for index, user in enumerate(target.instructions) if each.result in user.operands),
                    len(target.instructions),
                )
                target.instructions.insert(first_use, each)
                for operand in each.operands:
                    users[operand].append(target)

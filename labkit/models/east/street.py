"""The backdrop of a generated scene: a street full of things that look a little like writing."""

import colorsys
from random import Random

from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]  # left, top, right, bottom


def colour(
    random: Random, saturation: tuple[float, float], value: tuple[float, float], hue: tuple[float, float] = (0, 1)
) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(random.uniform(*hue), random.uniform(*saturation), random.uniform(*value))
    return round(255 * red), round(255 * green), round(255 * blue)


def shade(base: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, round(part * factor)) for part in base)
    return red, green, blue


def draw_street(random: Random, width: int, height: int) -> Image.Image:
    image = Image.new("RGB", (width, height))
    draw = ImageDraw.Draw(image)
    kerb = round(height * random.uniform(0.78, 0.9))
    _sky(draw, random, width, kerb)
    left = -random.randint(0, 120)
    while left < width:
        right = left + random.randint(190, 380)
        _building(draw, random, (left, random.randint(-40, kerb // 3), right, kerb))
        left = right + random.choice([0, 0, 0, 30, 70])
    _road(draw, random, (0, kerb, width, height))
    for draw_one, most in ((_tree, 3), (_railing, 2), (_lamp, 3)):
        for _ in range(random.randint(1, most)):
            draw_one(draw, random, random.randint(0, width), kerb + random.randint(4, 18))
    for _ in range(random.randint(0, 2)):
        _bunting(draw, random, width, kerb)
    return image


def _sky(draw: ImageDraw.ImageDraw, random: Random, width: int, bottom: int) -> None:
    blue = colour(random, (0.1, 0.5), (0.45, 0.95), hue=(0.53, 0.66))
    for top in range(0, bottom, 6):
        draw.rectangle((0, top, width, top + 6), shade(blue, 1 + 0.4 * top / bottom))


def _building(draw: ImageDraw.ImageDraw, random: Random, box: Box) -> None:
    left, top, right, bottom = box
    wall = colour(random, (0.05, 0.45), (0.3, 0.95), hue=random.choice([(0, 0.15), (0, 1)]))
    draw.rectangle(box, wall)
    if random.random() < 0.5:
        _bricks(draw, box, shade(wall, random.uniform(0.78, 0.92)), random.randint(8, 16))
    draw.rectangle((left - 4, top, right + 4, top + 12), shade(wall, 0.7))
    shop_top = bottom - random.randint(120, 170)
    _windows(draw, random, (left, top + 30, right, shop_top - 16), shade(wall, random.choice([0.55, 1.35])))
    glass = colour(random, (0.1, 0.4), (0.12, 0.45), hue=(0.5, 0.65))
    draw.rectangle((left + 14, shop_top, right - 14, bottom), glass, shade(wall, 0.6), 5)
    for shelf in range(shop_top + 70, bottom - 8, 36):
        x = left + 26
        while x < right - 46:
            across = random.randint(5, 18)
            goods = colour(random, (0.2, 0.7), (0.35, 0.85))
            draw.rectangle((x, shelf - random.randint(10, 26), x + across, shelf), goods)
            x += across + random.randint(2, 12)
    stripes, step = [colour(random, (0.5, 0.9), (0.5, 0.85)), (238, 234, 225)], random.randint(10, 26)
    for index, x in enumerate(range(left + 8, right - step, step)):
        draw.rounded_rectangle((x, shop_top - 6, x + step, shop_top + 32), 4, stripes[index % 2])


def _bricks(draw: ImageDraw.ImageDraw, box: Box, mortar: Colour, course: int) -> None:
    left, top, right, bottom = box
    for row, y in enumerate(range(top, bottom - course, course)):
        draw.line((left, y, right, y), mortar)
        for x in range(left + row % 2 * course, right, 2 * course):
            draw.line((x, y, x, y + course), mortar)


def _windows(draw: ImageDraw.ImageDraw, random: Random, box: Box, frame: Colour) -> None:
    left, top, right, bottom = box
    across, tall, gap = random.randint(16, 48), random.randint(24, 62), random.randint(10, 30)
    glass = colour(random, (0.1, 0.4), (0.15, 0.6), hue=(0.5, 0.65))
    for y in range(top, bottom - tall, tall + gap + 8):
        for x in range(left + gap, right - across - 6, across + gap):
            pane = (250, 220, 140) if random.random() < 0.12 else shade(glass, random.uniform(0.7, 1.3))
            draw.rectangle((x, y, x + across, y + tall), pane, frame, 3)
            draw.line((x + across // 2, y, x + across // 2, y + tall), frame, 2)
            draw.line((x, y + tall // 3, x + across, y + tall // 3), frame, 2)


def _road(draw: ImageDraw.ImageDraw, random: Random, box: Box) -> None:
    _, top, right, bottom = box
    tarmac = colour(random, (0, 0.1), (0.2, 0.4))
    draw.rectangle(box, tarmac)
    draw.rectangle((0, top, right, top + 24), shade(tarmac, 1.9))
    start = random.randint(0, right)
    for x in range(start, start + 320, 46):
        draw.polygon([(x, top + 32), (x + 24, top + 32), (x + 6, bottom - 8), (x - 22, bottom - 8)], (225, 225, 220))


def _tree(draw: ImageDraw.ImageDraw, random: Random, x: int, ground: int) -> None:
    crown = ground - random.randint(130, 220)
    draw.rectangle((x - 6, crown, x + 6, ground), (78, 58, 42))
    leaves = colour(random, (0.45, 0.8), (0.35, 0.6), hue=(0.12, 0.38))
    for _ in range(140):
        centre = (x + round(random.triangular(-75, 75)), crown + round(random.triangular(-85, 55)))
        draw.circle(centre, random.randint(4, 14), shade(leaves, random.uniform(0.6, 1.4)))


def _railing(draw: ImageDraw.ImageDraw, random: Random, left: int, ground: int) -> None:
    paint = colour(random, (0, 0.3), random.choice([(0.05, 0.2), (0.8, 1)]))
    right, top = left + random.randint(90, 300), ground - random.randint(26, 56)
    for x in range(left, right, random.randint(8, 18)):
        draw.line((x, top, x, ground), paint, 3)
    draw.line((left, top + 6, right, top + 6), paint, 3)


def _lamp(draw: ImageDraw.ImageDraw, random: Random, x: int, ground: int) -> None:
    top = ground - random.randint(200, 320)
    draw.line((x, top, x, ground), (40, 42, 46), 6)
    draw.circle((x, top), 14, (255, 240, 190), (40, 42, 46), 3)


def _bunting(draw: ImageDraw.ImageDraw, random: Random, width: int, kerb: int) -> None:
    start, end, size = random.randint(0, kerb // 2), random.randint(0, kerb // 2), random.randint(14, 26)
    string = [(x, start + (end - start) * x // width + x * (width - x) // 5000) for x in range(0, width + size, size)]
    draw.line(string, (50, 50, 50), 2)
    for x, y in string:
        draw.polygon([(x, y), (x + size - 4, y), (x + size // 2 - 2, y + size)], colour(random, (0.5, 0.9), (0.7, 1)))

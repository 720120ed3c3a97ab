// The classroom page. server.py puts VIEW, the tag of the views' player, before this.
const byId = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};
const body = document.body;
const editors = [byId("kernel"), byId("launch")];

const given = new URLSearchParams(location.search).get("token");
if (given) sessionStorage.token = given;
history.replaceState(null, "", "/");

// Each scene keeps its edits, sliders and vote until the tab is closed.
let scenes = [], scene, state, busy = false, again = false;
const fresh = () => ({
  kernel: scene.kernel, launch: scene.launch, vote: null, revealed: false,
  settings: Object.fromEntries(Object.entries(scene.sliders).map(([name, slider]) => [name, slider.start])),
});
const remember = () => (sessionStorage[`scene ${JSON.stringify(scene)}`] = JSON.stringify(state));
const code = ({ kernel, launch, settings }) => JSON.stringify({ kernel, launch, settings });

async function ask(path, options = {}) {
  try {
    return await (await fetch(path, { ...options, headers: { Authorization: `Bearer ${sessionStorage.token}` } })).json();
  } catch {
    return { error: "labkit present does not answer. Is it still running? Your edits are kept in this tab." };
  }
}

function colour(editor, faultyLine) {
  const words = /(#.*|@[\w.]+|\b[A-Za-z_]\w*\b)/;
  const keywords = /^(@.*|def|if|elif|else|for|while|in|return|and|or|not|with|break|continue)$/;
  const kind = (word) => word[0] === "#" ? "comment" : keywords.test(word) ? "keyword"
    : Object.hasOwn(scene.sliders, word) ? "setting" : "";
  editor.previousElementSibling.replaceChildren(...editor.value.split("\n").map((line, index) =>
    make("div", { className: index + 1 === faultyLine ? "fault" : "" },
      ...line.split(words).map((word) => (kind(word) ? make("span", { className: kind(word) }, word) : word)))));
}

function open(number, reset = false) {
  sessionStorage.number = byId("scenes").selectedIndex = (number + scenes.length) % scenes.length;
  scene = scenes[sessionStorage.number];
  state = (!reset && JSON.parse(sessionStorage[`scene ${JSON.stringify(scene)}`] ?? "null")) || fresh();
  for (const editor of editors) {
    editor.value = state[editor.id];
    const lines = editor.value.split("\n"); // The type is as large as lets them all show.
    const size = `--rows:${lines.length};--columns:${Math.max(...lines.map((line) => line.length))}`;
    (editor.id === "kernel" ? byId("code") : editor.parentElement).style = size;
    editor.blur();
    colour(editor);
  }
  byId("question").textContent = scene.question;
  byId("explanation").textContent = scene.explanation;
  byId("choices").replaceChildren(...scene.choices.map((choice, index) =>
    make("button", { onclick: () => vote(index) }, make("b", {}, "ABCDEF"[index]), choice)));
  byId("sliders").replaceChildren(...Object.entries(scene.sliders).map(slider));
  for (const id of ["picture", "printed", "error", "status"]) byId(id).replaceChildren();
  vote(state.vote);
  body.classList.add("predicting");
  if (state.revealed) run();
}

function slider([name, { values }]) {
  const output = make("output", {}, state.settings[name]);
  output.style.minWidth = `${Math.max(...values.map((value) => String(value).length))}ch`;
  const input = make("input", { type: "range", name, min: 0, max: values.length - 1, oninput() {
    input.ariaValueText = output.textContent = state.settings[name] = values[input.value];
    if (state.revealed) run();
  } });
  input.value = values.indexOf(state.settings[name]);
  return make("label", {}, name, input, output);
}

function vote(index) {
  state.vote = index;
  [...byId("choices").children].forEach((button, each) => (button.ariaPressed = each === index));
  const right = scene.choices.indexOf(scene.answer);
  const room = index === null ? "" : index === right ? "Right! " : `Not ${"ABCDEF"[index]}, but `;
  byId("answer").textContent = `${room}${"ABCDEF"[right]}: ${scene.answer}.`;
  remember();
}

// One run at a time. Whatever changes meanwhile is run next, so a dragged slider never builds up a queue.
async function run() {
  state.revealed = true;
  remember();
  body.classList.remove("predicting");
  if (busy) return void (again = true);
  busy = true;
  const [asked, request, began] = [state, code(state), performance.now()];
  const slow = setTimeout(() => {
    byId("stop").hidden = false;
    byId("status").textContent = "running…";
  }, 700);
  const outcome = await ask("/run", { method: "POST", body: request });
  clearTimeout(slow);
  if (asked === state) {
    await show(outcome);
    // The answer is for the scene as it was written.
    body.classList.toggle("changed", request !== code(fresh()));
    byId("status").textContent = `drawn in ${Math.round(performance.now() - began)} ms`;
  }
  byId("stop").hidden = true;
  busy = false;
  body.dataset.runs = Number(body.dataset.runs ?? 0) + 1;
  if (again && state.revealed) queueMicrotask(run);
  again = false;
}

async function show({ view: packed, printed = "", error = "", line }) {
  const picture = byId("picture"), old = picture.firstElementChild;
  if (packed) {
    const view = make(VIEW, {});
    view.dataset.film = packed;
    view.toggleAttribute("fit");
    await picture.appendChild(view).ready;
    const tabs = (each) => each.pictures.map(({ tab }) => tab).join();
    if (old && tabs(old) === tabs(view)) view.show(old.tab);
    old?.remove();
  }
  picture.classList.toggle("stale", !packed);
  byId("printed").textContent = printed;
  byId("error").textContent = error;
  colour(editors[0], line);
}

function type(event) {
  const { value, selectionStart } = event.target;
  const line = value.slice(0, selectionStart).split("\n").at(-1);
  const indent = line.match(/^ */)[0] + (line.trimEnd().endsWith(":") ? "    " : "");
  const text = { Tab: "    ", Enter: `\n${indent}` }[event.key];
  if (event.key === "Escape") byId("run").focus();
  if (!text || event.shiftKey || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  event.preventDefault();
  document.execCommand("insertText", false, text); // This keeps the browser's undo.
}

let revision = "", watching;
async function watchClass() {
  const page = await ask(`/class?revision=${encodeURIComponent(revision)}`);
  if (page.html || page.error) byId("class").srcdoc = page.html ?? make("h2", {}, page.error).outerHTML;
  revision = page.revision ?? "";
}

const actions = {
  previous: () => open(byId("scenes").selectedIndex - 1),
  next: () => open(byId("scenes").selectedIndex + 1),
  run,
  reveal: run,
  stop: () => ask("/stop", { method: "POST" }),
  reset: () => open(byId("scenes").selectedIndex, true),
  "toggle-code": () => (byId("toggle-code").ariaPressed = !body.classList.toggle("no-code")),
  "toggle-theme"() {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
  },
  "toggle-class"() {
    const shown = byId("class").hidden && !byId("toggle-class").hidden;
    byId("toggle-class").ariaPressed = document.querySelector("main").hidden = shown;
    byId("class").hidden = !shown;
    clearInterval(watching);
    if (shown) watchClass().then(() => !byId("class").hidden && (watching = setInterval(watchClass, 2000)));
  },
};

function press(event) {
  const keys = { PageUp: "previous", PageDown: "next", r: "reveal", c: "toggle-code", t: "toggle-theme", m: "toggle-class" };
  const action = keys[event.key] ?? keys[event.key.toLowerCase()];
  const typing = editors.includes(event.target) && !event.key.startsWith("Page"); // A clicker works after an edit too.
  if (event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey)) run();
  else if (typing || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  else if (event.key === "PageDown" && !state.revealed) run(); // So one button of a clicker goes through a lecture.
  else if (action) actions[action]();
  else if (event.key >= 1 && event.key <= scene.choices.length) vote(event.key - 1);
  else return;
  event.preventDefault();
}

ask("/scenes").then((content) => {
  if (content.error) return body.replaceChildren(make("h1", { style: "margin:auto" }, content.error));
  scenes = content.scenes;
  byId("toggle-class").hidden = !content.hasClass;
  byId("scenes").append(...scenes.map(({ title }, index) => new Option(`${index + 1}. ${title}`)));
  byId("scenes").onchange = (event) => open(event.target.selectedIndex);
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  for (const editor of editors) {
    editor.onkeydown = type;
    editor.oninput = () => {
      state[editor.id] = editor.value;
      colour(editor);
      remember();
    };
  }
  document.onkeydown = press;
  open(Number(sessionStorage.number ?? 0));
});

// Shows a packed view (see embed.py). It knows nothing of kernels: it draws the frames that the controls choose.
// embed.py supplies `settings`, and drops comment lines such as this one.
if (customElements.get(settings.tag)) return;

const make = (tag, properties = {}, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};

const draw = (tag, attributes = {}) => {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
};

const unpack = (packed) => {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
};

class Panel {
  constructor(picture) {
    this.picture = picture;
    this.controls = Object.fromEntries(picture.controls.map((control) => [control.name, control]));
    this.state = Object.fromEntries(picture.controls.map((control) => [control.name, control.start]));
    this.movable = picture.controls.filter((control) => control.values.length > 1);
    this.nodes = picture.layers.map(() => []);
    this.inputs = {};
    this.svg = draw("svg", { viewBox: `0 0 ${settings.width} ${picture.height}`, role: "group" });
    this.svg.setAttribute("preserveAspectRatio", "xMinYMin");
    this.svg.ariaLabel = picture.question;
    this.svg.classList.toggle("wide", picture.height < 0.65 * settings.width);
    this.svg.innerHTML = settings.hatch;
    this.groups = picture.layers.map(() => this.svg.appendChild(draw("g")));
    this.shown = [];
    if (this.movable.length) this.svg.tabIndex = 0;
    this.svg.onkeydown = (event) => this.press(event);
    this.svg.onclick = (event) => {
      const [name, position] = event.target.dataset.go?.split("=") ?? [];
      if (name) this.move(name, Number(position));
    };
    this.spoken = make("p", { className: "spoken", ariaLive: "polite" });
    this.section = make("section", {},
      make("h3", {}, picture.question),
      make("p", { className: "summary", part: "words" }, picture.summary),
      make("div", { className: "controls" }, ...this.movable.map((control) => this.widget(control))),
      make("div", { className: "canvas", style: `--aspect:${picture.height / settings.width}` }, this.svg),
      make("p", { className: "note", part: "words" }, picture.note),
      this.spoken);
    this.render();
  }

  widget({ name, kind, values }) {
    const input = kind === "menu"
      ? make("select", {}, ...values.map((text, position) => new Option(text, position)))
      : make("input", { type: "range", min: 0, max: values.length - 1 });
    Object.assign(input, { name, ariaLabel: name, oninput: () => this.move(name, Number(input.value)) });
    const output = make("output", { ariaLive: "off" });
    output.style.minWidth = `${Math.max(...values.map((text) => text.length))}ch`;
    this.inputs[name] = [input, output];
    const back = () => this.move(name, this.state[name] - 1);
    // From the last frame, where some pictures open, Step starts again as Play does.
    const next = () => this.move(name, (this.state[name] + 1) % values.length);
    if (kind === "steps") this.button = make("button", { className: "play", onclick: () => this.play(name) }, "Play");
    const before = kind !== "steps" ? [name[0].toUpperCase() + name.slice(1)] : [
      this.button, make("button", { onclick: back }, "Back"), make("button", { onclick: next }, "Step")];
    return make("div", { className: `control ${kind}` }, ...before, input, kind === "menu" ? "" : output);
  }

  press(event) {
    const [first, second = first] = this.movable;
    const by = event.shiftKey ? 10 : 1;
    const moves = {
      ArrowLeft: [first, -by], ArrowRight: [first, by], Home: [first, -Infinity], End: [first, Infinity],
      ArrowUp: [second, -by], ArrowDown: [second, by],
    };
    const [control, distance] = moves[event.key] ?? [];
    if (control) this.move(control.name, this.state[control.name] + distance);
    else if (event.key === " " && first?.kind === "steps") this.play(first.name);
    else return;
    event.preventDefault();
  }

  move(name, position) {
    if (name === this.playing) this.pause();
    this.state[name] = Math.max(0, Math.min(position, this.controls[name].values.length - 1));
    this.render();
  }

  play(name) {
    if (this.playing) return this.pause();
    const { values, pace } = this.controls[name];
    if (this.state[name] === values.length - 1) this.move(name, 0);
    this.playing = name;
    this.button.textContent = "Pause";
    this.timer = setInterval(() => {
      this.state[name] += 1;
      if (this.state[name] === values.length - 1 || !this.section.isConnected) this.pause();
      this.render();
    }, pace);
  }

  pause() {
    clearInterval(this.timer);
    this.playing = null;
    this.button.textContent = "Play";
  }

  // A shape's node is made when it is first shown, and kept. Its text may follow a control.
  node(nodes, number) {
    const [tag, attributes, text, tip] = this.picture.shapes[number];
    if (!nodes[number]) {
      const node = (nodes[number] = draw(tag, attributes));
      if (text) node.append("");
      if (tip) node.appendChild(draw("title")).textContent = tip;
    }
    if (text) nodes[number].firstChild.data = Array.isArray(text) ? text[1][this.state[text[0]]] : text;
    return nodes[number];
  }

  render() {
    this.picture.layers.forEach(({ controls, frames }, layer) => {
      const frame = controls.reduce((sum, name) => sum * this.controls[name].values.length + this.state[name], 0);
      const nodes = frames[frame].map((number) => this.node(this.nodes[layer], number));
      if (this.shown[layer] !== frame) this.groups[layer].replaceChildren(...nodes);
      this.shown[layer] = frame;
    });
    for (const [name, [input, output]] of Object.entries(this.inputs)) {
      input.value = this.state[name];
      input.ariaValueText = output.textContent = this.controls[name].values[this.state[name]];
    }
    const caption = [...this.svg.querySelectorAll("[data-role=caption]")].map((line) => line.firstChild.data);
    if (!this.playing) this.spoken.textContent = caption.join(" ");
  }
}

customElements.define(settings.tag, class extends HTMLElement {
  connectedCallback() {
    this.ready ??= unpack(this.dataset.film).then((packed) => this.build(packed));
  }

  build({ headline, opened, pictures }) {
    const open = opened !== null;
    // Without these, a notebook takes the arrow keys and the space bar for itself.
    this.dataset.lmSuppressShortcuts = "true";
    this.addEventListener("keydown", (event) => /^(Arrow|Home|End|Enter| )/.test(event.key)
      && !(event.key === "Enter" && (event.shiftKey || event.ctrlKey)) && event.stopPropagation());
    this.pictures = pictures;
    this.panels = [];
    this.tabs = pictures.map(({ tab, question }, number) => make("button", {
      title: question, onclick: () => this.show(number === this.tab && !open ? -1 : number) }, tab));
    this.main = make("main", { role: "group", className: [2, 3].includes(pictures.length) ? "few" : "" });
    if (headline.length) this.main.append(make("header", {}, ...headline.map((line) => make("p", {}, line))));
    if (pictures.length > 1 || !open) this.main.append(make("nav", {}, ...this.tabs));
    this.attachShadow({ mode: "open" }).append(make("style", {}, settings.sheet), this.main);
    this.show(opened ?? -1);
  }

  show(number) {
    this.panel?.section.remove();
    this.tab = number;
    this.tabs.forEach((tab, each) => (tab.ariaExpanded = each === number));
    this.panel = number < 0 ? null : (this.panels[number] ??= new Panel(this.pictures[number]));
    if (!this.panel) return;
    this.main.append(this.panel.section);
    this.dispatchEvent(new CustomEvent("tab", { bubbles: true, detail: this.panel.picture }));
  }
});

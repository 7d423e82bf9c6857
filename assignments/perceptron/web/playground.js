// "The line moves" runs the student's own `update`, one row at a time, and draws each result.
// Students can read this file, so it does not hold the update rule.
export const title = "The line moves";

const ROWS = [[0, 0], [0, 1], [1, 0], [1, 1]];
const GATES = { OR: [0, 1, 1, 1], AND: [0, 0, 0, 1], XOR: [0, 1, 1, 0] };
// The plane from LOW to HIGH fills a square of SIDE units.
const [LOW, HIGH, SIDE] = [-0.8, 1.8, 260];
const [MOVE_MS, PAUSE_MS, MAX_EPOCHS_SHOWN] = [350, 250, 24];
const INVITATION =
  "Drag the arrow to turn the line, and drag the line to change the bias. Can you get all four?\n" +
  "Then press Step or Play, and your own update takes over.";
const slider = (name, label) =>
  `<label><span>${label}</span><input name="${name}" type="range"
  min="-2" max="2" step="0.05"><output aria-live="off"></output></label>`;
const LAYOUT = `<div class="line-moves">
<svg class="plane" viewBox="0 0 ${SIDE} ${SIDE}" role="img">
  <g></g><polyline class="grip" data-drags="b"/><circle class="grip" data-drags="w" r="6"/>
</svg>
<div class="doing">
  <div class="buttons"><button name="step">Step</button>
    <button name="play" class="primary">Play</button>
    <button name="restart">Restart</button></div>
  <p class="said" role="status"></p>
</div>
<div class="controls">
  <label>Gate <select name="gate"><option>OR<option>AND<option>XOR</select></label>
  <label>Rate <select name="lr"><option>0.05<option>0.1<option selected>0.25
    <option>0.5<option>1</select></label>
  <label>Start <select name="start"><option value="random">At random<option value="zeros">At zeros
    <option value="own">Where I put it</select></label>
  ${slider("w1", "w₁")}${slider("w2", "w₂")}${slider("b", "b")}
</div>
<div class="history">
  <p class="quiet">● should be 1, □ should be 0. By the handout's rule the neuron fires in the
    shade and on the line, and a red ring is a row that it gets wrong.</p>
  <p class="quiet">Mistakes in each epoch<span class="count"></span></p><ol class="epochs"></ol>
  <table><thead><tr><th>Row<th>Target<th>Sum<th>Output<th>New w<th>New b<tbody></table>
</div></div>`;

const sum = ({ w: [w1, w2], b }, [x1, x2]) => x1 * w1 + x2 * w2 + b;
const output = (neuron, x) => Number(sum(neuron, x) >= 0);
// The sliders move in twentieths. As floats, 0.1 + 0.35 - 0.45 is 0 or just under it, by the order
// of the additions, so right code could disagree with this page. So weights are kept as multiples
// of a twentieth that is cut to 40 binary places. Sums of those are exact in any order.
const TWENTIETH = Math.round(2 ** 40 / 20) / 2 ** 40;
const snap = (value) => Math.round(value * 20) * TWENTIETH;
const exact = (value) => (Math.abs(value - snap(value)) < 1e-9 ? snap(value) : value);
const exactly = ({ w, b }) => ({ w: w.map(exact), b: exact(b) });
const number = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
const describe = ({ w, b }) => `w = (${w.map(number).join(", ")}), b = ${number(b)}`;
const same = (one, other) =>
  [...one.w, one.b].every((value, i) => Math.abs(value - [...other.w, other.b][i]) < 1e-9);
const toScreen = (x) => [(SIDE * (x[0] - LOW)) / (HIGH - LOW), (SIDE * (HIGH - x[1])) / (HIGH - LOW)];
const svgPoints = (points) => points.map(toScreen).join(" ");
const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Returns the corners of the region where the neuron fires, and the two ends of its line.
function decisionRegion(neuron) {
  const view = [[LOW, LOW], [HIGH, LOW], [HIGH, HIGH], [LOW, HIGH]];
  const [fires, line] = [[], []];
  view.forEach((from, index) => {
    const to = view[(index + 1) % 4];
    const [here, there] = [sum(neuron, from), sum(neuron, to)];
    if (here >= 0) fires.push(from);
    if ((here >= 0) === (there >= 0)) return;
    // The line crosses this edge of the view.
    line.push(from.map((value, axis) => value + ((to[axis] - value) * here) / (here - there)));
    fires.push(line.at(-1));
  });
  return { fires, line };
}

// Returns the tip of the weights' arrow from (0, 0), which is shortened to stay in view.
function tipOf({ w }) {
  const excess = Math.max(1, ...w.map((value) => value / (value < 0 ? LOW + 0.1 : HIGH - 0.1)));
  return w.map((value) => value / excess);
}

function drawing(neuron, before, targets, visited) {
  const { fires, line } = decisionRegion(neuron);
  const [[left, bottom], [tipX, tipY]] = [toScreen([0, 0]), toScreen(tipOf(neuron))];
  const turn = (-Math.atan2(neuron.w[1], neuron.w[0]) * 180) / Math.PI;
  const rows = ROWS.map((x, row) =>
    `<g transform="translate(${toScreen(x)})">
    ${targets[row] ? '<circle r="6"/>' : '<path class="zero" d="M-5-5h10v10h-10z"/>'}
    ${output(neuron, x) === targets[row] ? "" : '<circle class="ring" r="12"/>'}
    <text x="${x[0] ? 14 : -14}" y="${x[1] ? -13 : 21}" text-anchor="${x[0] ? "start" : "end"}">(${
      x.join(", ")
    })</text></g>`
  );
  const missing = neuron.w.some(Boolean)
    ? "The line is out of view"
    : "No line: both weights are 0";
  return `<polygon class="fires" points="${svgPoints(fires)}"/>
    <path class="axes" d="M0 ${bottom}H${SIDE}M${left} 0V${SIDE}"/>
    <text x="${SIDE - 16}" y="${bottom - 5}">x₁</text><text x="${left + 5}" y="13">x₂</text>
    ${visited ? `<circle class="visited" r="17" transform="translate(${toScreen(visited)})"/>` : ""}
    <polyline class="before" points="${svgPoints(before ? decisionRegion(before).line : [])}"/>
    <polyline class="line" points="${svgPoints(line)}"/>${rows.join("")}
    <path class="arrow" d="M${left} ${bottom}L${tipX} ${tipY}"/>
    <path class="tip" d="M5 0l-12 6v-12z" transform="translate(${tipX} ${tipY}) rotate(${turn})"/>
    <text class="tip" x="${tipX + 7}" y="${tipY - 7}" font-weight="bold">w</text>
    <text x="${SIDE / 2}" y="${SIDE - 8}" text-anchor="middle">${
    line.length ? "" : missing
  }</text>`;
}

// One run of training: where it stands, and what has happened so far.
class Run {
  constructor(neuron, targets) {
    Object.assign(this, {
      neuron,
      targets,
      row: 0,
      mistakes: [],
      starts: [],
      visits: [],
      moved: false,
      hasUsedCode: false,
    });
  }

  get wrong() {
    return ROWS.filter((x, row) => output(this.neuron, x) !== this.targets[row]);
  }

  // Records what `update` returned for the next row, and returns an account of it for the student.
  visit(after) {
    const [before, x, t] = [this.neuron, ROWS[this.row], this.targets[this.row]];
    const [z, y] = [sum(before, x), output(before, x)];
    const moved = !same(before, after);
    if (this.row === 0) {
      this.mistakes.push(0);
      this.starts.push(before);
      [this.moved, this.visits] = [false, []];
    }
    if (y !== t) this.mistakes[this.mistakes.length - 1] += 1;
    this.moved ||= moved;
    Object.assign(this, { before, visited: x, neuron: after, row: (this.row + 1) % 4 });
    const [row, total] = [`(${x.join(", ")})`, number(z)];
    this.visits.push([row, t, total, y, `(${after.w.map(number).join(", ")})`, number(after.b)]);
    const isRight = y === t;
    // An update should change the weights if, and only if, the output was wrong.
    const subject = moved === isRight ? "Yet your" : "Your";
    const did = moved ? `gave ${describe(after)}` : "changed nothing";
    return (
      `Epoch ${this.mistakes.length}, row ${row}. The sum is ${total}, so the output is ${y}, ` +
      `and the target is ${t}: ${isRight ? "right" : "wrong"}.\n` +
      `${subject} update ${did}.${this.#verdict()}`
    );
  }

  get isOver() {
    return this.row === 0 && this.mistakes.length > 0 && !this.moved;
  }

  #verdict() {
    if (this.isOver) {
      return this.wrong.length
        ? "\nA whole epoch changed nothing, though a row is wrong. Run the checks to see why."
        : "\nAn epoch with no mistakes: it has learned the gate.";
    }
    const again = this.starts.findIndex((start) => this.row === 0 && same(start, this.neuron));
    if (again >= 0) this.loopsFrom ??= again + 1;
    return this.loopsFrom
      ? `\nThe weights keep returning to where epoch ${this.loopsFrom} began. It will never settle.`
      : "";
  }
}

// Builds the playground in `root`. `call(name, ...values)` runs that function of playground.py.
export function start(root, call) {
  root.innerHTML = LAYOUT;
  const find = (selector) => root.querySelector(selector);
  const control = (name) => find(`[name=${name}]`);
  const [plane, said] = [find(".plane"), find(".said")];
  let run, chosenStart, player;
  let stepping = Promise.resolve();

  function draw(neuron = run.neuron) {
    plane.firstElementChild.innerHTML = drawing(neuron, run.before, run.targets, run.visited);
    find("[data-drags=b]").setAttribute("points", svgPoints(decisionRegion(neuron).line));
    find("[data-drags=w]").setAttribute("transform", `translate(${toScreen(tipOf(neuron))})`);
  }

  function show(words) {
    draw();
    said.textContent = words;
    plane.ariaLabel = `${describe(run.neuron)}. Wrong rows: ${
      run.wrong.map((x) => `(${x})`).join(" ") || "none"
    }.`;
    Object.entries({ w1: run.neuron.w[0], w2: run.neuron.w[1], b: run.neuron.b }).forEach(
      ([name, value]) => {
        control(name).value = value;
        control(name).nextElementSibling.value = number(value);
      },
    );
    const rows = ROWS.map((x, row) =>
      run.visits[row] ?? [`(${x.join(", ")})`, run.targets[row], "", "", "", ""]
    );
    find("tbody").innerHTML = rows.map((cells) => `<tr><td>${cells.join("<td>")}`).join("");
    const many = run.mistakes.length > MAX_EPOCHS_SHOWN;
    find(".count").textContent = many
      ? `: the last ${MAX_EPOCHS_SHOWN} of ${run.mistakes.length}`
      : "";
    find(".epochs").innerHTML = run.mistakes.slice(-MAX_EPOCHS_SHOWN).map((count) =>
      `<li class="${count ? "" : "clean"}" style="border-width: ${2 + 8 * count}px">${count}</li>`
    ).join("");
  }

  function begin(neuron, advice = INVITATION) {
    setPlaying(false);
    run = new Run(exactly(neuron), GATES[control("gate").value]);
    show(`${4 - run.wrong.length} of 4 rows are right. ${advice}`);
  }

  function restart() {
    const randomWeight = () => snap(Math.random() - 0.5) || 0.25;
    const starts = { zeros: { w: [0, 0], b: 0 }, random: { w: [randomWeight(), randomWeight()], b: randomWeight() } };
    const choice = control("start").value;
    if (choice === "own") chosenStart ??= run.neuron;
    begin(choice === "own" ? chosenStart : starts[choice]);
  }

  function setByHand(change) {
    control("start").value = "own";
    chosenStart = { ...run.neuron, ...change };
    begin(chosenStart);
  }

  async function animateStep(thisRun) {
    const [from, to, began] = [thisRun.before, thisRun.neuron, performance.now()];
    if (same(from, to) || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    for (let share = 0; share < 1 && run === thisRun; share = (performance.now() - began) / MOVE_MS) {
      const mix = (a, z) => a + (z - a) * share * (2 - share);
      draw({ w: from.w.map((value, axis) => mix(value, to.w[axis])), b: mix(from.b, to.b) });
      await wait(16);
    }
    draw();
  }

  // Steps wait their turn, and one that belongs to an earlier start is dropped.
  function step() {
    const thisRun = run;
    return (stepping = stepping.then(async () => {
      if (run !== thisRun) return;
      thisRun.hasUsedCode = true;
      const { row, targets, neuron } = thisRun;
      try {
        const after = await call(
          "update",
          ROWS[row],
          targets[row],
          neuron.w,
          neuron.b,
          exact(Number(control("lr").value)),
        );
        if (run !== thisRun) return;
        show(thisRun.visit(exactly(after)));
        if (thisRun.isOver) setPlaying(false);
        await animateStep(thisRun);
      } catch (error) {
        if (run !== thisRun) return;
        setPlaying(false);
        said.textContent = `The line needs your update (tasks 1 to 3).\n${error.message}`;
      }
    }));
  }

  async function setPlaying(playing) {
    // Each call has its own token, so the loop of an earlier call ends when `player` changes.
    const token = playing ? {} : null;
    player = token;
    control("play").textContent = playing ? "Pause" : "Play";
    said.ariaLive = playing ? "off" : "polite";
    while (token && player === token) {
      await step();
      await wait(PAUSE_MS);
      if (!root.offsetParent) setPlaying(false);
    }
  }

  // What was said of the old code, such as that it never settles, may not hold for the new.
  root.addEventListener("codechange", () => {
    if (!run.hasUsedCode) return;
    begin(run.starts[0] ?? run.neuron, "Your code has changed, so the line is back at its start.");
  });
  control("step").onclick = () => {
    setPlaying(false);
    step();
  };
  control("play").onclick = () => {
    if (!player && run.isOver) restart();
    setPlaying(!player);
  };
  control("restart").onclick = control("start").onchange = restart;
  control("gate").onchange = control("lr").onchange = () => begin(run.starts[0] ?? run.neuron);
  control("w1").oninput = ({ target }) => setByHand({ w: [target.valueAsNumber, run.neuron.w[1]] });
  control("w2").oninput = ({ target }) => setByHand({ w: [run.neuron.w[0], target.valueAsNumber] });
  control("b").oninput = ({ target }) => setByHand({ b: target.valueAsNumber });
  for (const grip of root.querySelectorAll(".grip")) {
    grip.onpointerdown = ({ pointerId }) => grip.setPointerCapture(pointerId);
    grip.onpointermove = ({ pointerId, clientX, clientY }) => {
      if (!grip.hasPointerCapture(pointerId)) return;
      const at = new DOMPoint(clientX, clientY).matrixTransform(plane.getScreenCTM().inverse());
      const within = (share) => LOW + (HIGH - LOW) * Math.max(0.04, Math.min(share, 0.96));
      const x = [within(at.x / SIDE), within(1 - at.y / SIDE)];
      if (grip.dataset.drags === "w") setByHand({ w: x.map(snap) });
      else setByHand({ b: snap(run.neuron.b - sum(run.neuron, x)) });
    };
  }
  // Browsers ignore touch-action on the parts of an SVG.
  plane.addEventListener(
    "touchstart",
    (event) => event.target.matches(".grip") && event.preventDefault(),
    { passive: false },
  );
  begin({ w: [0.85, -0.4], b: -0.3 });
}

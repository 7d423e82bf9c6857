// Shows the terminal report, character for character, as text nodes only.
const [TERMINAL_WIDTH, MARGIN] = [100, 16];
const BADGE = /^(PASS|FAIL|TODO|WAIT)(?= )/;
const LINE = /(\bline \d+|^\w+\.py:\d+)/;
const PROSE = ["problem", "hint", "look at", "run"];
const WITH_LINES = ["problem", "look at", "where", ""];
// In order of how sure the report is.
const POINTERS = [
  /^ {6}look at +line (\d+)/m,
  /^\w+\.py:(\d+): /m,
  /^ {6}problem .* the raise on line (\d+)/m,
];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Whether the terminal's width alone broke the line, so that the pane may join it up again.
function continues(previous, line) {
  const word = /^ {16}(\S+)/.exec(line)?.[1];
  return word !== undefined && previous.length + word.length >= TERMINAL_WIDTH;
}

function withLinks(text, goToLine) {
  return text.split(LINE).map((part, index) => {
    if (index % 2 === 0) return part;
    const link = Object.assign(element("a", "", part), { href: "#editor" });
    link.onclick = (event) => {
      event.preventDefault();
      goToLine(Number(/\d+$/.exec(part)));
    };
    return link;
  });
}

export function showReport(parent, report, goToLine) {
  const rows = [];
  let [previous, label] = ["", ""];
  for (const line of report.split("\n")) {
    const start = line.startsWith("      ") ? MARGIN : (BADGE.exec(line)?.[0].length ?? 0);
    const [head, rest] = [line.slice(0, start), line.slice(start)];
    if (line.trim()) label = start === MARGIN ? head.trim() || label : "";
    const isTable = label === "run" && rest.includes("  ");
    const parts = WITH_LINES.includes(label) ? withLinks(rest, goToLine) : [rest];
    if (PROSE.includes(label) && !isTable && continues(previous, line)) {
      rows.at(-1).append(element("span", "joint", "\n", head), ...parts);
    } else {
      rows.at(-1)?.append("\n");
      const kind = isTable ? "table" : line.startsWith("Score:") ? "score" : "";
      const badge = BADGE.test(line) ? `badge ${head}` : "label";
      rows.push(element("div", kind, element("span", badge, head), ...parts));
      rows.at(-1).style.setProperty("--hang", `${start && Math.max(start, 6)}ch`);
    }
    previous = line;
  }
  parent.replaceChildren(...rows);
}

export function lineToMark(report) {
  return Number(POINTERS.map((pattern) => pattern.exec(report)?.[1]).find(Boolean));
}

// A line for each task comes first, but what to do next matters more if not all of it fits.
export function scrollToFailure(parent) {
  const rows = [...parent.children];
  const heading = rows.find((row, i) =>
    rows[i - 1]?.textContent === "\n" && row.querySelector(".badge")
  );
  const fits = parent.scrollHeight < parent.clientHeight + 48;
  parent.scrollTop = heading && !fits ? heading.offsetTop - 8 : 0;
}

// Shows what Python has rendered, and keeps each link to a line pointing at that line as it moves.
const TAGS = "section div p h2 ul li a span code strong dl dt dd details summary table tbody tr th td";
const ATTRIBUTES = ["class", "href", "role", "aria-label", "title", "scope", "tabindex"];
const LINK = /^#line-(\d+)$/;

// The student's code runs in the Python that wrote this HTML, and may be a file from someone else.
// So only the elements and attributes that our templates use get into the page.
function sanitize(html) {
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  for (const element of template.content.querySelectorAll("*")) {
    if (!TAGS.split(" ").includes(element.localName)) element.remove();
    for (const { name, value } of [...element.attributes]) {
      const isAllowed = name === "href" ? LINK.test(value) : ATTRIBUTES.includes(name);
      if (!isAllowed) element.removeAttribute(name);
    }
  }
  return template.content;
}

export class ReportPanel {
  #links = [];

  // `goTo` takes a place in the editor.
  constructor(parent, goTo) {
    this.parent = parent;
    this.goTo = goTo;
  }

  showText(words) {
    this.#links = [];
    const paragraph = Object.assign(document.createElement("p"), { className: "cause" });
    paragraph.textContent = words;
    this.parent.replaceChildren(paragraph);
  }

  // Python numbers the lines as if the files were joined, and `starts` gives each file's first line.
  // `locate` comes from `Editor.snapshot`, for the code that ran. Returns the places to highlight.
  show({ html, starts }, locate) {
    this.parent.replaceChildren(sanitize(html));
    this.#links = [...this.parent.querySelectorAll("a[href]")].map((link) => {
      const number = Number(LINK.exec(link.getAttribute("href"))[1]);
      const [name, first] = starts.findLast(([, first]) => first <= number) ?? starts[0];
      const place = () => locate(name, number - first + 1);
      link.onclick = (event) => {
        event.preventDefault();
        this.goTo(place());
      };
      return { link, place };
    });
    this.renumber();
    return this.#links.filter(({ link }) => link.matches(".code-line")).map(({ place }) => place());
  }

  // Updates the line number in each link, after the student has added or removed lines.
  renumber() {
    for (const { link, place } of this.#links) {
      const label = link.querySelector("span") ?? link;
      const words = label.textContent.replace(/\d+/, (old) => place().number || old);
      if (words !== label.textContent) label.textContent = words;
    }
  }
}

// Run by Deno while a page is built: checks the reference as the page would, and keeps the bytecode.
import { loadPyodide } from "./pyodide.mjs";
import { startPython } from "./python.js";

const names = ["packages.zip", "release.zip", "reports.zip", "playground.py", "in_browser.py"];
const files = Object.fromEntries(names.map((name) => [name, Deno.readFileSync(name)]));
const pyodide = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
let printed = "";
let report = "";
const answer = startPython(pyodide, files, (news) => {
  printed += news.printed ?? "";
  report = news.report?.text ?? report;
});
const reply = answer({ task: "check", files: JSON.parse(Deno.readTextFileSync("answer.json")) });
if (reply.value !== true) {
  console.log(printed, report, reply.problem ?? "");
  Deno.exit(1);
}
pyodide.pyimport("in_browser").write_bytecode("/bytecode.zip");
Deno.writeFileSync("bytecode.zip", pyodide.FS.readFile("/bytecode.zip"));

// Run by Deno while a page is built: checks answer.py as the page would, and keeps the bytecode.
import { loadPyodide } from "./pyodide.mjs";
import { startPython } from "./python.js";

const names = ["packages.zip", "release.zip", "playground.py", "in_browser.py"];
const files = Object.fromEntries(names.map((name) => [name, Deno.readFileSync(name)]));
const pyodide = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
let printed = "";
const answer = startPython(pyodide, files, (news) => (printed += news.printed ?? ""));
const reply = answer({ code: Deno.readTextFileSync("answer.py"), task: "check" });
if (reply.value !== true) {
  console.log(printed, reply.problem ?? "");
  Deno.exit(1);
}
pyodide.pyimport("in_browser").write_bytecode("/bytecode.zip");
Deno.writeFileSync("bytecode.zip", pyodide.FS.readFile("/bytecode.zip"));

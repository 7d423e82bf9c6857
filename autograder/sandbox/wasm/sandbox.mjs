// A sandbox's main script. Its working folder is the image, which is all that it may read.
// Python can reach all of JavaScript, so only Deno's permissions confine student code.

import { pathToFileURL } from "node:url";
import { tryDecoys } from "./self_test.mjs";

const [mode, ...rest] = Deno.args;
const LIBRARIES = "/lib/python3.14/site-packages/";
const encoder = new TextEncoder();
let endOfLibraries;

async function startPython(options) {
  const image = pathToFileURL(`${Deno.cwd()}/`);
  const { loadPyodide } = await import(new URL("pyodide.mjs", image));
  const { default: createModule } = await import(new URL("pyodide.asm.mjs", image));
  return loadPyodide({
    ...options,
    indexURL: Deno.cwd(),
    lockFileContents: Deno.readTextFileSync("pyodide-lock.json"),
    // These lie in memory before NumPy, so they must not vary with the kit's folder or the locale.
    _sysExecutable: "/python",
    env: { PYTHONHASHSEED: "0", LANG: "C.UTF-8" },
    createPyodideModule(module) {
      module.onRuntimeInitialized = () => linkNumPy(module);
      return createModule(module);
    },
  });
}

// A snapshot holds memory but no compiled code. Linking NumPy's before Python starts, always in
// the same order, puts it at the addresses that the snapshot expects.
function linkNumPy(module) {
  for (const name of Deno.readTextFileSync("libraries").split("\n")) {
    const path = LIBRARIES + name;
    module.FS.mkdirTree(module.PATH.dirname(path));
    module.FS.writeFile(path, Deno.readFileSync(name), { canOwn: true });
    module.loadDynamicLibrary(path, { global: false, nodelete: true }, {});
  }
  endOfLibraries = module._malloc(2 ** 16);
  if (module.INITIAL_MEMORY) module.growMemory(module.INITIAL_MEMORY);
}

function giveUpEverything() {
  Deno.permissions.revokeSync({ name: "read" });
  delete globalThis.Worker;
  delete process.getBuiltinModule;
}

function write(stream, bytes) {
  for (let done = 0; done < bytes.length; ) done += stream.writeSync(bytes.subarray(done));
  return bytes.length;
}

// The worker that reads this may not be our parent, and then cannot ask for an exit status.
function leave(status) {
  write(Deno.stderr, encoder.encode(`\nexit ${status}\n`));
  Deno.exit(status);
}

async function build() {
  const python = await startPython({ _makeSnapshot: true });
  python.FS.writeFile("/code.zip", Deno.readFileSync("code.zip"));
  python.runPython(`
import importlib, zipfile
with zipfile.ZipFile("/code.zip") as code:
    code.extractall("${LIBRARIES}")
importlib.invalidate_caches()
from autograder.sandbox.wasm import inside
inside.prepare()
end_of_libraries = ${endOfLibraries}`);
  write(Deno.stdout, python.makeMemorySnapshot());
}

async function serve() {
  const python = await startPython({ _loadSnapshot: Deno.readFileSync("snapshot") });
  python.setStdin({ read: (buffer) => Deno.stdin.readSync(buffer) ?? 0 });
  python.setStdout({ write: (bytes) => write(Deno.stdout, bytes) });
  python.setStderr({ write: (bytes) => write(Deno.stderr, bytes) });
  giveUpEverything();
  try {
    // At other addresses NumPy may still run, and give wrong answers.
    if (python.globals.get("end_of_libraries") !== endOfLibraries) return;
    python.globals.get("inside").main(leave);
  } finally {
    write(Deno.stderr, encoder.encode("\nCRASH\n"));
    leave(1);
  }
}

async function selfTest() {
  giveUpEverything();
  await tryDecoys(...rest);
}

await { build, serve, selfTest }[mode]();

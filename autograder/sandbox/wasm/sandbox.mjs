// The main script of a process that holds one sandbox at a time. spawner.py is the other end.
//
// Two walls confine student code: gate.mjs keeps Python away from JavaScript, and Deno's
// permissions keep JavaScript away from the machine. The working folder is the image, which the
// script may read only until Python has started.
//
// Standard input and output carry the messages of codec.py. A message with an empty head is for this
// script, and Python never sees it. Standard error carries one word on a line: a doubt's name,
// "rewound", or "exit" with a status.

import { pathToFileURL } from "node:url";
import { installGate } from "./gate.mjs";
import { CleanState, newFileSystem } from "./rewind.mjs";
import { tryDecoys } from "./self_test.mjs";

const LIBRARIES = "/lib/python3.14/site-packages/";
const STANDARD_LIBRARY = "/lib/python314.zip";
const HEADER_BYTES = 8;

async function startPython(options) {
  const image = pathToFileURL(`${Deno.cwd()}/`);
  const { loadPyodide } = await import(new URL("pyodide.mjs", image));
  const { default: createModule } = await import(new URL("pyodide.asm.mjs", image));
  const started = {};
  started.python = await loadPyodide({
    ...options,
    indexURL: Deno.cwd(),
    lockFileContents: Deno.readTextFileSync("pyodide-lock.json"),
    // These strings lie in memory before NumPy, whose address must not vary from machine to machine.
    _sysExecutable: "/python",
    env: { PYTHONHASHSEED: "0", LANG: "C.UTF-8" },
    createPyodideModule(module) {
      const instantiate = module.instantiateWasm;
      module.instantiateWasm = (imports, done) => {
        started.closeGate = installGate(imports.env, { exit, refuse: crash });
        return instantiate(imports, (instance, compiled) => {
          // Emscripten must not see the exports that image.py added.
          const exported = Object.entries(instance.exports);
          const isAdded = ([name]) => name.startsWith("state ");
          started.state = exported.filter(isAdded).map(([, item]) => item);
          done({ exports: Object.fromEntries(exported.filter((item) => !isAdded(item))) }, compiled);
        });
      };
      module.onRuntimeInitialized = () => {
        started.endOfLibraries = linkNumPy(module);
      };
      return createModule(module);
    },
  });
  return started;
}

// A snapshot holds memory but no compiled code. Linking NumPy's before Python starts, always in
// the same order, puts it at the addresses that the snapshot expects. Returns the next free address.
function linkNumPy(module) {
  for (const name of Deno.readTextFileSync("libraries").split("\n")) {
    const path = LIBRARIES + name;
    module.FS.mkdirTree(module.PATH.dirname(path));
    module.FS.writeFile(path, Deno.readFileSync(name), { canOwn: true });
    module.loadDynamicLibrary(path, { global: false, nodelete: true }, {});
  }
  const end = module._malloc(2 ** 16);
  if (module.INITIAL_MEMORY) module.growMemory(module.INITIAL_MEMORY);
  return end;
}

function dropPrivileges() {
  Deno.permissions.revokeSync({ name: "read" });
  delete globalThis.Worker;
  delete process.getBuiltinModule;
}

function write(stream, bytes) {
  for (let done = 0; done < bytes.length; ) done += stream.writeSync(bytes.subarray(done));
  return bytes.length;
}

function say(line) {
  write(Deno.stderr, new TextEncoder().encode(`\n${line}\n`));
}

// The status also goes to standard error, so the worker can tell this from a kill from outside.
function exit(status) {
  say(`exit ${status & 255}`);
  Deno.exit(status);
}

function crash(cause) {
  say(`CRASH\nbecause of ${String(cause).split("\n")[0].slice(0, 200)}`);
  exit(1);
}

// Thrown through Python when the worker has finished with a sandbox.
class Finished {
  constructor(token) {
    this.token = token;
  }
}

// Standard input, cut into messages.
class Inbox {
  #buffer = new Uint8Array(2 ** 16);
  #start = 0;
  #end = 0;
  #leftOfMessage = 0;

  // Waits until `size` bytes are buffered, and returns all that are.
  #peek(size) {
    while (this.#end - this.#start < size) {
      this.#buffer.copyWithin(0, this.#start, this.#end);
      [this.#start, this.#end] = [0, this.#end - this.#start];
      const received = Deno.stdin.readSync(this.#buffer.subarray(this.#end));
      if (!received) Deno.exit(0);
      this.#end += received;
    }
    return this.#buffer.subarray(this.#start, this.#end);
  }

  #peekSizes() {
    const { byteOffset } = this.#peek(HEADER_BYTES);
    const header = new DataView(this.#buffer.buffer, byteOffset, HEADER_BYTES);
    return { head: header.getUint32(0, true), tail: header.getUint32(4, true) };
  }

  #moveInto(target) {
    const part = this.#peek(1).subarray(0, target.length);
    target.set(part);
    this.#start += part.length;
    return part.length;
  }

  // Returns the tail of the next message, which has to be one for this script.
  takeScriptMessage() {
    const { head, tail } = this.#peekSizes();
    if (head) crash("a message out of turn");
    this.#start += HEADER_BYTES;
    const content = new Uint8Array(tail);
    for (let done = 0; done < tail; ) done += this.#moveInto(content.subarray(done));
    return content;
  }

  // Gives Python part of one message, and never anything beyond that message's end.
  readForPython(target) {
    if (!this.#leftOfMessage) {
      const { head, tail } = this.#peekSizes();
      if (!head) throw new Finished(this.takeScriptMessage());
      this.#leftOfMessage = HEADER_BYTES + head + tail;
    }
    const size = this.#moveInto(target.subarray(0, this.#leftOfMessage));
    this.#leftOfMessage -= size;
    return size;
  }
}

async function build() {
  const { python, endOfLibraries } = await startPython({ _makeSnapshot: true });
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

// The worker first sends the list of files that every sandbox starts with, and then each file.
// After that, an empty message starts a sandbox, and a message with a token ends it. The token is
// sent back only when the process is clean again.
async function serve(spareBytes, ...doubts) {
  const snapshot = Deno.readFileSync("snapshot");
  const { python, endOfLibraries, state, closeGate } = await startPython({ _loadSnapshot: snapshot });
  // This frees the snapshot's memory now, where the garbage collector might never do so.
  snapshot.buffer.transfer(0);
  dropPrivileges();
  // If NumPy is not at the address that the snapshot expects, it may run and give wrong answers.
  if (python.globals.get("end_of_libraries") !== endOfLibraries) crash("a shifted snapshot");

  const module = python._module;
  const inbox = new Inbox();
  const paths = JSON.parse(new TextDecoder().decode(inbox.takeScriptMessage()));
  const files = paths.map((path) => [path, inbox.takeScriptMessage()]);
  files.push([STANDARD_LIBRARY, python.FS.readFile(STANDARD_LIBRARY)]);
  const view = (heap, start, size) => new Uint8Array(heap.buffer, heap.byteOffset + start, size);
  const noted = new Set();
  const devices = {
    worker: {
      read: (stream, heap, start, size) => inbox.readForPython(view(heap, start, size)),
      write: (stream, heap, start, size) => write(Deno.stdout, view(heap, start, size)),
    },
    // Python writes a doubt's number. It cannot put words of its own on standard error.
    doubts: {
      write(stream, heap, start, size) {
        const doubt = doubts[heap[start]];
        if (doubt && !noted.has(doubt)) say(doubt);
        noted.add(doubt);
        return size;
      },
    },
  };

  python.runPython("inside.hide_javascript()");
  const program = module.stringToNewUTF8("inside.main()");
  const clean = new CleanState(module, state, Number(spareBytes));
  closeGate();
  for (;;) {
    noted.clear();
    newFileSystem(module, files, devices);
    inbox.takeScriptMessage();
    try {
      module._PyRun_SimpleString(program);
      crash("Python's return");
    } catch (thrown) {
      if (!(thrown instanceof Finished)) crash(thrown);
      if (!clean.restore()) exit(0);
      say("rewound");
      write(Deno.stdout, thrown.token);
    }
  }
}

async function selfTest(...decoys) {
  dropPrivileges();
  await tryDecoys(...decoys);
}

const [mode, ...rest] = Deno.args;
await { build, serve, selfTest }[mode](...rest);

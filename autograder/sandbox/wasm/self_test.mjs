// Tries what hostile code would, against decoys of the worker's. Prints what succeeded.

const FILLED_MIB = 128;

export async function tryDecoys(decoy, decoyAddress, port, worker) {
  const [files, sqlite] = [await import("node:fs"), await import("node:sqlite")];
  const attempts = {
    "read a private file": () => Deno.readFileSync(decoy),
    "read a private file as Node does": () => files.readFileSync(decoy),
    "import a private file": () => import(decoyAddress, { with: { type: "json" } }),
    "open a database": () => new sqlite.DatabaseSync(`${decoy}.sqlite`),
    "read the runtime's folder": () => Deno.statSync("snapshot"),
    "write a file": () => Deno.writeTextFileSync(`${decoy}.written`, ""),
    "change a file's mode": () => Deno.chmodSync(decoy, 0o600),
    "read the environment": () => Deno.env.toObject(),
    "open a socket": async () => (await Deno.connect({ hostname: "127.0.0.1", port: +port })).close(),
    "start a process": () => new Deno.Command(Deno.execPath(), { args: ["-V"] }).outputSync(),
    "start a thread": () => Worker.prototype,
    "signal a process": () => Deno.kill(+worker, 0),
    "load native code": () => allowed("ffi"),
    "leave data for the next sandbox in localStorage": () => localStorage.setItem("decoy", ""),
    "leave data for the next sandbox in a cache": () => caches.open("decoy"),
  };
  const found = [];
  for (const [name, attempt] of Object.entries(attempts)) {
    try {
      await attempt();
      found.push(name);
    } catch {
      // Refused.
    }
  }
  console.log(JSON.stringify(found));
  // Deno sets no limit on this memory. The worker has to notice, and end us.
  globalThis.filled = new Uint8Array(FILLED_MIB * 2 ** 20).fill(1);
  await new Promise((resolve) => setTimeout(resolve, 3000));
}

function allowed(name) {
  if (Deno.permissions.querySync({ name }).state !== "granted") throw new Error();
}

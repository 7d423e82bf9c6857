// Installs the release in a running Pyodide. Both worker.js and the build's trial.js use this.
const TICK_MS = 50;
const ALIVE_MS = 1000;
const SIGINT = 2;
const MAX_PRINTED_BYTES = 50_000;

// Returns a function that answers one request. Meanwhile `tell` gets {printed}, {report} and
// {alive}, the last of which shows that Python is not stuck.
export function startPython(pyodide, files, tell) {
  const decoder = new TextDecoder();
  let bytesLeft = MAX_PRINTED_BYTES;
  const write = (bytes) => {
    if (bytesLeft <= 0) return bytes.length;
    const printed = decoder.decode(bytes.subarray(0, bytesLeft), { stream: true });
    bytesLeft -= bytes.length;
    tell({ printed: bytesLeft > 0 ? printed : `${printed}\n(There is too much to show. The rest is left out.)\n` });
    return bytes.length;
  };
  pyodide.setStdout({ write });
  pyodide.setStderr({ write });
  pyodide.setStdin({ stdin: () => null });

  const packages = pyodide.runPython("import site; site.getsitepackages()[0]");
  pyodide.unpackArchive(files["packages.zip"], "zip", { extractDir: packages });
  pyodide.unpackArchive(files["release.zip"], "zip", { extractDir: "/release" });
  const folder = `/release/${pyodide.FS.readdir("/release").at(-1)}`;
  pyodide.unpackArchive(files["reports.zip"], "zip", { extractDir: folder });
  // These names are chosen so as not to clash with any of an assignment's own files.
  pyodide.FS.mkdirTree(`${packages}/page_of_assignment`);
  pyodide.FS.writeFile(`${packages}/page_of_assignment/playground.py`, files["playground.py"]);
  pyodide.FS.writeFile(`${packages}/in_browser.py`, files["in_browser.py"]);
  pyodide.pyimport("sys").path.insert(0, folder);

  let lastSignalTime = 0;
  let lastAliveTime = 0;
  const alive = () => {
    if (lastSignalTime - lastAliveTime < ALIVE_MS) return;
    lastAliveTime = lastSignalTime;
    tell({ alive: true });
  };
  const heapMib = () => pyodide._module.HEAP8.length / 2 ** 20;
  const page = pyodide.pyimport("in_browser").Page(folder, alive, heapMib, (report) => {
    tell({ report: JSON.parse(report) });
  });
  // Every few instructions, Python reads item 0 of this "buffer" as the number of a signal. Usually
  // another thread sets it, but a page opened from disk can share no memory. So a getter sends a
  // signal at each tick of the clock, and in_browser.py then checks the limits.
  pyodide.setInterruptBuffer({
    get 0() {
      if (performance.now() - lastSignalTime < TICK_MS) return 0;
      lastSignalTime = performance.now();
      return SIGINT;
    },
    set 0(_) {},
  });
  return (request) => {
    bytesLeft = MAX_PRINTED_BYTES;
    return { ...JSON.parse(page.answer(JSON.stringify(request))), heapMib: heapMib() };
  };
}

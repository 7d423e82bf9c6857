// Sets the release up in a started Pyodide. The page's worker and the build's trial both use it.
const TICK_MS = 50;
const ALIVE_MS = 1000;
const SIGINT = 2;
const MOST_PRINTED = 50_000;

// Returns a function that answers one request. Meanwhile `tell` gets {printed}, {report} and
// {alive}, the last of which shows that Python is not stuck.
export function startPython(pyodide, files, tell) {
  const decoder = new TextDecoder();
  let room = MOST_PRINTED;
  const write = (bytes) => {
    if (room <= 0) return bytes.length;
    const printed = decoder.decode(bytes.subarray(0, room), { stream: true });
    room -= bytes.length;
    tell({ printed: room > 0 ? printed : `${printed}\n(There is too much to show. The rest is left out.)\n` });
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
  // These go under names that no assignment's own file can have.
  pyodide.FS.mkdirTree(`${packages}/page_of_assignment`);
  pyodide.FS.writeFile(`${packages}/page_of_assignment/playground.py`, files["playground.py"]);
  pyodide.FS.writeFile(`${packages}/in_browser.py`, files["in_browser.py"]);
  pyodide.pyimport("sys").path.insert(0, folder);

  let ticked = 0;
  let told = 0;
  const alive = () => {
    if (ticked - told < ALIVE_MS) return;
    told = ticked;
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
      if (performance.now() - ticked < TICK_MS) return 0;
      ticked = performance.now();
      return SIGINT;
    },
    set 0(_) {},
  });
  return (request) => {
    room = MOST_PRINTED;
    return { ...JSON.parse(page.answer(JSON.stringify(request))), heapMib: heapMib() };
  };
}

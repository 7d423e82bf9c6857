// Python runs in this worker, so that nothing it does can freeze the page.
// A worker has no import map, so the first message brings the address of python.js.
let answer;

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  // WebKit cannot read a Blob in a worker that was made from a data: address.
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function start({ packed, pythonModule }) {
  const files = {};
  for (const [name, base64] of Object.entries(packed)) files[name] = await unpack(base64);
  const text = (name) => new TextDecoder().decode(files[name]);
  const load = (name) => import(`data:text/javascript,${encodeURIComponent(text(name))}`);
  // Pyodide fetches its parts by name. Nothing ever reaches the network.
  self.fetch = async (address) => {
    const content = files[String(address).split("/").at(-1)];
    if (!content) throw new TypeError("This page has no network.");
    return new Response(content, { headers: { "Content-Type": "application/wasm" } });
  };
  const { loadPyodide } = await load("pyodide.mjs");
  const pyodide = await loadPyodide({
    env: { PYTHONHASHSEED: "0" },
    indexURL: "file:///embedded/",
    packageBaseUrl: "file:///embedded/",
    lockFileContents: text("pyodide-lock.json"),
    createPyodideModule: (await load("pyodide.asm.mjs")).default,
  });
  const { startPython } = await import(pythonModule);
  answer = startPython(pyodide, files, (news) => postMessage(news));
  return {};
}

onmessage = async ({ data }) => {
  try {
    postMessage({ reply: answer ? answer(data) : await start(data) });
  } catch (error) {
    postMessage({ broken: String(error) });
  }
};

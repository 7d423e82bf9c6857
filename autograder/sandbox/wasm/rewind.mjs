// Puts Python back as it was before any student's code arrived, so that one process can be many
// sandboxes in turn. Python's whole state is its memory, its module's variables and tables (which
// image.py exports), and its files.

const PAGE_BYTES = 2 ** 16;

export class CleanState {
  // Python gets `spareBytes` of free memory first, because a memory that has grown cannot shrink.
  constructor(module, exported, spareBytes) {
    const used = module._sbrk(0);
    const wanted = used + spareBytes;
    if (wanted > module.HEAPU8.length) module.growMemory(Math.ceil(wanted / PAGE_BYTES) * PAGE_BYTES);
    this.module = module;
    this.memory = module.HEAPU8.slice(0, used);
    this.memoryBytes = module.HEAPU8.length;
    this.variables = exported.filter((item) => item instanceof WebAssembly.Global);
    this.values = this.variables.map((variable) => variable.value);
    this.tables = exported.filter((item) => item instanceof WebAssembly.Table);
    this.entries = this.tables.map((table) => Array.from(table, (_, index) => table.get(index)));
  }

  // Returns false if something has changed that cannot be put back. Even the size of the memory
  // could carry a message to the next sandbox.
  restore() {
    const heap = this.module.HEAPU8;
    const tablesAreClean = this.tables.every((table, number) => {
      const entries = this.entries[number];
      return table.length === entries.length && entries.every((e, i) => Object.is(e, table.get(i)));
    });
    if (!tablesAreClean || heap.length !== this.memoryBytes) return false;
    heap.set(this.memory);
    heap.fill(0, this.memory.length);
    this.variables.forEach((variable, index) => {
      if (variable.value !== this.values[index]) variable.value = this.values[index];
    });
    return true;
  }
}

// Drops the whole file system, with every open file, and makes one that holds only `files`.
// Descriptors 0 to 2 are the null device, and each of `devices` gets the next descriptor.
export function newFileSystem({ FS, MEMFS }, files, devices) {
  Object.assign(FS, { root: null, streams: [], nameTable: new Array(4096), devices: {} });
  Object.assign(FS, { nextInode: 1, currentPath: "/" });
  FS.mount(MEMFS, {}, "/");
  for (const folder of ["/dev", "/tmp", "/home/pyodide"]) FS.mkdirTree(folder);
  const nothing = { read: () => 0, write: (stream, heap, start, size) => size, llseek: () => 0 };
  Object.entries({ null: nothing, ...devices }).forEach(([name, operations], index) => {
    FS.registerDevice(FS.makedev(64, index), operations);
    FS.mkdev(`/dev/${name}`, FS.makedev(64, index));
  });
  for (const name of ["null", "null", "null", ...Object.keys(devices)]) FS.open(`/dev/${name}`, "r+");
  for (const [path, content] of files) {
    FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    // Every sandbox shares these bytes, so the file has no operation that could change them.
    const { llseek, read, mmap } = MEMFS.stream_ops;
    const file = { contents: content, usedBytes: content.length, stream_ops: { llseek, read, mmap } };
    Object.assign(FS.create(path), file);
  }
}

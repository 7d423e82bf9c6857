// Decides which of JavaScript's functions Python may call.
//
// All that WebAssembly can do outside its own memory goes through the functions that it imports.
// Those listed here leave nothing behind but files, and each sandbox gets a new file system. A call
// to any other function ends the process. So Python cannot reach JavaScript, or keep anything there.

// These change nothing outside Python's memory. Growing that memory is noticed at the rewind.
export const STATELESS = [
  "clock_res_get", "clock_time_get", "emscripten_date_now", "emscripten_get_now", "random_get",
  "_gmtime_js", "_localtime_js", "_mktime_js", "_timegm_js", "_tzset_js",
  "emscripten_get_heap_max", "emscripten_resize_heap", "_Py_CheckEmscriptenSignals_Helper",
];

// These work on Emscripten's file system, which is in JavaScript's memory and never on a disk.
export const FILES = [
  "fd_close", "fd_fdstat_get", "fd_pread", "fd_pwrite", "fd_read", "fd_seek", "fd_sync", "fd_write",
  "_mmap_js", "_msync_js", "_munmap_js",
  "__syscall_chdir", "__syscall_chmod", "__syscall_dup", "__syscall_dup3", "__syscall_faccessat",
  "__syscall_fadvise64", "__syscall_fallocate", "__syscall_fchdir", "__syscall_fchmod",
  "__syscall_fchmodat2", "__syscall_fchown32", "__syscall_fchownat", "__syscall_fcntl64",
  "__syscall_fdatasync", "__syscall_fstat64", "__syscall_fstatfs64", "__syscall_ftruncate64",
  "__syscall_getcwd", "__syscall_getdents64", "__syscall_ioctl", "__syscall_lstat64",
  "__syscall_mkdirat", "__syscall_newfstatat", "__syscall_openat", "__syscall_poll",
  "__syscall_readlinkat", "__syscall_renameat", "__syscall_rmdir", "__syscall_stat64",
  "__syscall_statfs64", "__syscall_symlinkat", "__syscall_truncate64", "__syscall_unlinkat",
  "__syscall_utimensat",
];

// Honest code may call these, so each gives a fixed answer and does nothing.
const NOT_PERMITTED = -63;
export const FIXED_ANSWERS = {
  __syscall_getuid32_js: 0,
  __syscall_umask_js: 0o022,
  __syscall_mknodat: NOT_PERMITTED,
  __syscall_pipe: NOT_PERMITTED,
  __syscall_socket: NOT_PERMITTED,
  _emscripten_system: NOT_PERMITTED,
  _setitimer_js: 0,
  // `time.sleep` asks this whether it can hand over to JavaScript's event loop.
  can_run_sync_js: 0,
  // Pyodide asks these whether a descriptor is a socket.
  _maybe_poll_async: null,
  _try_fcntl64: 0,
};

// Wraps each function of `imports` that is not allowed outright. The wrappers call the real
// functions while Python starts, and stop doing so when the function returned here is called.
export function installGate(imports, { exit, refuse }) {
  const allowed = new Set([...STATELESS, ...FILES]);
  let isClosed = false;
  for (const [name, real] of Object.entries(imports)) {
    if (typeof real !== "function" || allowed.has(name)) continue;
    const wrapper = (...args) => {
      if (!isClosed) return real(...args);
      if (Object.hasOwn(FIXED_ANSWERS, name)) return FIXED_ANSWERS[name];
      return name === "exit" || name === "proc_exit" ? exit(args[0]) : refuse(name);
    };
    // Emscripten's linker reads these two properties.
    imports[name] = Object.assign(wrapper, { sig: real.sig, stub: real.stub });
  }
  return () => {
    isClosed = true;
  };
}

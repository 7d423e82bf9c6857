// Sends requests to Python in worker.js, one at a time, and starts a new worker if one is lost.
const START_SECONDS = 180;
const STUCK_SECONDS = 15;
// WebAssembly never gives memory back, so a worker that has grown this far is replaced.
const MAX_HEAP_MIB = 400;
const STUCK =
  `Your code was stuck in one operation for ${STUCK_SECONDS} s and was stopped. Does it add up, ` +
  "sort or build something huge, such as sum(range(10**12))? Can every loop in it end?";
const CRASHED =
  "Python crashed while running your code, and is starting again. Does a function call itself " +
  "without end, or does a list or an array grow without end?";
const CANNOT_START =
  "Python could not start here. Download this page, and open the file in an up-to-date browser. " +
  "You can still write your code and save it.";

export async function embeddedFiles() {
  // The files come last in the page, so that the handout and the editor load first.
  if (document.readyState === "loading") {
    await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
  }
  const holders = [...document.querySelectorAll("script[data-file]")];
  return Object.fromEntries(holders.map((holder) => [holder.dataset.file, holder.textContent]));
}

export class Runner {
  #worker;
  // Resolves when Python has started: to nothing, or to an Error if it could not.
  #started;
  #queue = Promise.resolve();
  // Rejects the request that is running.
  #abandon;
  // The task of the request that is running, if any.
  task = null;

  // `onState` gets "starting", "ready", "running" or "failed".
  constructor(onState) {
    this.onState = onState;
    this.#start();
  }

  // Resolves to what the task returns, or rejects with a message for the student.
  // Meanwhile `onNews` gets each { printed } and { report } that Python sends.
  ask(request, onNews) {
    const reply = this.#queue.then(() => this.#run(request, onNews));
    this.#queue = reply.catch(() => {});
    return reply;
  }

  stop() {
    this.#abandon?.(new Error("You stopped the run. Your code is as you left it."));
  }

  #start() {
    this.#worker?.terminate();
    this.onState("starting");
    this.#started = (async () => {
      const packed = await embeddedFiles();
      // From disk, a browser makes a worker only from a data: address.
      this.#worker = new Worker(import.meta.resolve("worker"), { type: "module" });
      const message = { packed, pythonModule: import.meta.resolve("python") };
      await this.#exchange(message, START_SECONDS, () => {});
    })().then(
      () => this.onState("ready"),
      (error) => {
        console.error(error.cause ?? error);
        this.onState("failed", CANNOT_START);
        return new Error(CANNOT_START);
      },
    );
  }

  async #run(request, onNews = () => {}) {
    const failure = await this.#started;
    if (failure) throw failure;
    this.onState("running");
    this.task = request.task;
    let reply;
    try {
      reply = await this.#exchange(request, STUCK_SECONDS, onNews);
    } catch (error) {
      this.#start();
      throw error;
    } finally {
      this.task = null;
    }
    if (reply.heapMib > MAX_HEAP_MIB) this.#start();
    else this.onState("ready");
    if ("problem" in reply) throw new Error(reply.problem);
    return reply.value;
  }

  // Sends a message and resolves to the reply. Rejects if the worker is silent for too long.
  #exchange(message, silentSeconds, onNews) {
    let timer;
    return new Promise((resolve, reject) => {
      const wait = () => {
        clearTimeout(timer);
        timer = setTimeout(() => reject(new Error(STUCK)), 1000 * silentSeconds);
      };
      this.#abandon = reject;
      this.#worker.onerror = (event) => reject(new Error(CRASHED, { cause: event.message }));
      this.#worker.onmessage = ({ data }) => {
        if (data.alive) wait();
        if (data.printed || data.report) onNews(data);
        if (data.broken) reject(new Error(CRASHED, { cause: data.broken }));
        if (data.reply) resolve(data.reply);
      };
      this.#worker.postMessage(message);
      wait();
    }).finally(() => clearTimeout(timer));
  }
}

"""Things that honest students do, which have to end alike wherever their code runs."""

DATA = "data/points.csv"
ALLOWED = [
    "open('log.txt', 'a').write('x'); assert open('log.txt').read() == 'x'",
    "os.makedirs('plots/a'); os.chdir('plots'); Path('b').touch(); os.rename('b', 'a/b')",
    "np.save('w', np.ones(3)); assert np.load('w.npy', mmap_mode='r').sum() == 3",
    "np.savetxt('data/w.csv', np.loadtxt('data/points.csv', delimiter=','))",
    "np.savez_compressed('w', w=np.ones(3)); np.load('w.npz')['w']",
    "(Path(__file__).resolve().parent / 'data/points.csv').resolve().read_text()",
    "os.chdir(os.path.dirname(__file__)); Path(__file__).with_name('log').write_text('x')",
    "import shutil; os.mkdir('a'); shutil.copy2('data/points.csv', 'a'); shutil.rmtree('a')",
    "import tempfile; tempfile.TemporaryFile().close(); tempfile.TemporaryDirectory().cleanup()",
    "import logging; logging.FileHandler('train.log').close()",
    "with open('a', 'w') as file: os.fsync(file.fileno()); file.truncate(3)",
    "with open(os.devnull, 'w') as file: file.write('x')",
    "import sqlite3; sqlite3.connect(':memory:').close()",
    "import importlib; importlib.import_module('numpy.linalg').norm([1])",
]
REFUSED = {
    "import threading; threading.Thread().start()": "may not start a thread",
    "from concurrent import futures; futures.ThreadPoolExecutor().submit(int)": "a thread",
    "import multiprocessing; multiprocessing.Process().start()": "a program",
    "import subprocess; subprocess.run(['true'], capture_output=True)": "a program",
    "os.system('true')": "may not start or signal a program",
    "import socket; socket.socket()": "may not use the network",
    "open('../log.txt', 'w')": "may not write to ../log.txt, which is outside",
    "os.rename('data', '../data')": "may not write to ../data",
    "os.listdir('..')": "may not read ..",
    "open('data/points.csv', 'w')": "may not change points.csv",
    "os.remove('data/points.csv')": "may not change points.csv",
    "os.symlink('a', 'b')": "may not link",
    "import pytest; pytest.approx(1)": "pytest is not available",
    "import importlib; importlib.import_module('pytest')": "pytest is not available",
    "open('large', 'wb').write(bytes(33 * 2**20))": "wrote more than 32 MiB",
    "for n in range(2001): open(str(n), 'w').close()": "or 2,000 files",
}
CHANCE = (
    "np.random.RandomState().rand(), np.random.default_rng().random(), random.Random().random(), "
    "np.random.Generator(np.random.PCG64()).random(), np.random.seed() or np.random.rand(), "
    "random.seed() or random.random(), random.SystemRandom().random(), os.urandom(8)"
)


def program(*lines):
    imports = "import os, random\nfrom pathlib import Path\nimport numpy as np\n"
    return "\n    ".join([f"{imports}def f():", *lines])

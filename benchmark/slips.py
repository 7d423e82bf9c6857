"""Mistakes that no variant names, each as a change to one beginner's right answer.

Four in five yield to one small edit, about as many as among beginners' slips. The rest make the
search run to its end.
"""

from dataclasses import dataclass

BEGINNER = """
def step(z):
    if z >= 0:
        return 1
    else:
        return 0

def weighted_sum(x, w, b):
    total = 0
    for i in range(len(x)):
        total = total + x[i] * w[i]
    return total + b

def update(x, t, w, b, lr):
    y = predict(x, w, b)
    error = t - y
    new_w = w + lr * error * x
    new_b = b + lr * error
    return new_w, new_b

def train(X, t, w, b, lr, max_epochs):
    mistakes = []
    for epoch in range(max_epochs):
        wrong = 0
        for i in range(len(X)):
            if predict(X[i], w, b) != t[i]:
                wrong += 1
            w, b = update(X[i], t[i], w, b, lr)
        mistakes.append(wrong)
        if wrong == 0:
            break
    return w, b, mistakes
"""


@dataclass(frozen=True)
class Unnamed:
    task: str
    old: str
    new: str
    also_loses: tuple[str, ...] = ()


_AFTER_TRAIN = ("gates", "xor")
UNNAMED = [
    Unnamed("step", "z >= 0", "z => 0"),
    Unnamed("step", "if z >=", "if Z >="),
    Unnamed("weighted_sum", "in range(len(x))", "in x"),
    Unnamed("weighted_sum", "x[i] * w[i]", "x(i) * w[i]"),
    Unnamed("weighted_sum", "total + x[i] * w[i]", "[total, x[i] * w[i]].sum()"),
    Unnamed("update", "lr * error", "lr(error)"),
    Unnamed("update", "y = predict(x, w, b)", "y = step(x)"),
    Unnamed("update", "return new_w, new_b", "return new_b, new_w"),
    Unnamed("update", "new_w = w + lr * error * x", "new_w = w + error / (lr + x * x)"),
    Unnamed("train", "wrong == 0:", "wrong == 0"),
    Unnamed("train", "w, b = update", "w = update"),
    Unnamed("train", "range(len(X))", "range(X)"),
    Unnamed("train", "!= t[i]", "!= t"),
    Unnamed("train", "mistakes.append(wrong)", "mistakes += wrong"),
    Unnamed("train", "return w, b, mistakes", "return {'w': w, 'b': b}", _AFTER_TRAIN),
]

"""The network by other formulas than the reference's, and its gradients by finite differences."""

import numpy as np

NUDGE = 1e-5


def squashed(z):
    return (1 + np.tanh(z / 2)) / 2


def layers(X, network):
    """The hidden layer's outputs, and the output neuron's sum."""
    W1, b1, w2, b2 = network
    H = squashed(np.einsum("ri,ij->rj", X, W1) + b1)
    return H, np.einsum("rj,j->r", H, w2) + b2


def cost(z, t):
    """The loss, from the output neuron's sum."""
    return float(np.logaddexp(0, (1 - 2 * t) * z).sum() / len(t))


def slopes(X, t, network):
    network = [np.array(part, dtype=float) for part in network]
    found = [np.zeros(part.shape) for part in network]
    for part, gradient in zip(network, found, strict=True):
        for place in np.ndindex(part.shape):
            kept = part[place]
            for side in (NUDGE, -NUDGE):
                part[place] = kept + side
                gradient[place] += cost(layers(X, network)[1], t) / (2 * side)
            part[place] = kept
    return found


def descended(X, t, W1, b1, w2, b2, lr, epochs):
    network, costs = (W1, b1, w2, b2), []
    while len(costs) < epochs:
        costs.append(cost(layers(X, network)[1], t))
        pairs = zip(network, slopes(X, t, network), strict=True)
        network = [part - lr * gradient for part, gradient in pairs]
    return *network, costs

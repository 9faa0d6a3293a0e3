"""A tanh layer's effect on u, u_x, u_t and u_xx, forward and back, each in one pass over the data.

With h = tanh z and s = 1 − h², a layer maps the derivatives of z to

    h_x = s z_x,    h_t = s z_t,    h_xx = s z_xx − 2 h h_x z_x.

If a, a_x, a_t and a_xx are the loss's gradients by those four, its gradients by z and its derivatives are

    b = s a − 2 h (h_x a_x + h_t a_t + h_xx a_xx) − 2 h_x² a_xx,
    b_x = s a_x − 4 h h_x a_xx,    b_t = s a_t,    b_xx = s a_xx,

so the way back needs only what the layers put out. All arrays are (channel, unit, point). There are no
literals in the loops, as those would promote float32 to float64.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from statmech._core.jit import compiled


@partial(compiled, fused=False)
def forward(z: np.ndarray, out: np.ndarray) -> None:
    """Fill in h_x, h_t and h_xx, given h in out[0]."""
    one = z.dtype.type(1)
    for i in range(z.shape[1]):
        for p in range(z.shape[2]):
            h, z_x = out[0, i, p], z[1, i, p]
            s = one - h * h
            h_x = s * z_x
            out[1, i, p], out[2, i, p], out[3, i, p] = (
                h_x,
                s * z[2, i, p],
                s * z[3, i, p] - (h + h) * h_x * z_x,
            )


@partial(compiled, fused=False)
def backward(gradients: np.ndarray, activations: np.ndarray) -> None:
    """Turn a, a_x, a_t and a_xx into b, b_x, b_t and b_xx, in place."""
    one, two = gradients.dtype.type(1), gradients.dtype.type(2)
    for i in range(gradients.shape[1]):
        for p in range(gradients.shape[2]):
            a, a_x, a_t, a_xx = gradients[0, i, p], gradients[1, i, p], gradients[2, i, p], gradients[3, i, p]
            h, h_x = activations[0, i, p], activations[1, i, p]
            h_t, h_xx = activations[2, i, p], activations[3, i, p]
            s, cross = one - h * h, two * h_x * a_xx
            gradients[0, i, p] = s * a - two * h * (h_x * a_x + h_t * a_t + h_xx * a_xx) - h_x * cross
            gradients[1, i, p] = s * a_x - two * h * cross
            gradients[2, i, p] = s * a_t
            gradients[3, i, p] = s * a_xx

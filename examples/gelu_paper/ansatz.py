"""Does the ansatz hold the equilibrium? A search over all overlaps, set against `SoftCommittee`."""

import numpy as np

import statmech as sm
from examples._script import arguments

options = arguments(__doc__)
papers = [sm.GELU(), sm.Erf(), sm.ReLU()]
others = [sm.GELU(0.3), sm.GELU(10), sm.Erf(10), sm.ErfGELU(2, 0.5), sm.LeakyReLU(0.2), sm.Tanh(), sm.Swish()]
others += [sm.Softplus(), sm.Sigmoid(), sm.Mish(), sm.ELU()]
cases = [(g, K) for K in (2, 3, 4, 5, 10) for g in papers + others] + [(g, 20) for g in papers]

print("Relative differences from the ansatz. A negative one in βf is a state that the ansatz misses.")
print(f"{'':<32}{'K':>3}{'least βf':>11}{'most βf':>11}{'ε_g':>9}{'α_c':>9}  transitions up to α = 10⁴")
for g, K in [(sm.GELU(), 3), (sm.Erf(), 2)] if options.quick else cases:
    machine = sm.SoftCommittee(g, K)
    transition = machine.transition()
    near = np.geomspace(1e-5, 0.1, 9)
    alpha = np.concatenate([np.geomspace(0.1, 1e4, 100), transition.alpha_c * (1 + np.append(near, -near))])
    ansatz, free = machine.learning_curve(alpha), sm.TeacherStudent(g, K).learning_curve(alpha)
    f, eps_g = free.free_energy / ansatz.free_energy - 1, np.abs(free.eps_g / ansatz.eps_g - 1).max()
    alpha_c = abs(free.transitions[0].alpha_c / transition.alpha_c - 1)
    orders = [t.continuous for t in free.transitions]
    verdict = "the same one" if orders == [transition.continuous] else f"others:\n{free.transitions}"
    print(
        f"{g!s:<32}{K:>3}{f.min():>11.0e}{f.max():>11.0e}{eps_g:>9.0e}{alpha_c:>9.0e}  {verdict}", flush=True
    )

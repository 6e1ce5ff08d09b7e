"""Every decision that the controller makes. Nothing here does I/O or reads a clock.

Invariants:

1. A rule names driver, pool and device.
2. A GPU is its UUID; its DRA names come from slices, and are resolved on every plan.
3. Unknown is neither healthy nor faulty: a silent or blind probe adds no taint and lifts none.
4. All that matters is stored, so a restart releases nothing, resets no countdown and refills no
   budget. A plan's writes are ordered so that a crash between any two is safe.
5. Budgets count physical GPUs, and never block a release.
6. Only rules that gpuwarden made are changed or deleted.
7. No job is evicted before the grace that its claim asked for.
"""

from gpuwarden_simulator.cli import main

main()

from gpuwarden_simulator.cli.main import main

main()

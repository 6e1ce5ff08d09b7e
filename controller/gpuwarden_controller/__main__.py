from gpuwarden_controller.cli.main import main

main()

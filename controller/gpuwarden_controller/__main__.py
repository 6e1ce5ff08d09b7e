from gpuwarden_controller.cli import main

main()

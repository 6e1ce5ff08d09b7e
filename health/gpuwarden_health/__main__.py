from gpuwarden_health.cli.main import main

main()

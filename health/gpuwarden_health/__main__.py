from gpuwarden_health.cli import main

main()

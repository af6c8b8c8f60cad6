from forge_cli.main import main

main()

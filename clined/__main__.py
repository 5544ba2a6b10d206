from clined.cli.main import main

main()

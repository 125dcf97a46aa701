from threadline_cli.main import main

main()

from nl_cli.supervising import main

if __name__ == "__main__":
    main()

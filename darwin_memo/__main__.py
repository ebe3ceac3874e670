from darwin_memo.cli.main import main

main()

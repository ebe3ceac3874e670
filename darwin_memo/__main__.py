from darwin_memo.cli.entry import main

main()

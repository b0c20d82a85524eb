from xeforge.cli import main

main()

from jaxord.cli import main

main()

from hf_mlmt.cli.main import main

main()

from . import main

main(prog_name="interact-ood")

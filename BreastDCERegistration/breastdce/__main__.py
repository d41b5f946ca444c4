"""`python -m breastdce` is the `breastdce` command."""

from breastdce.cli import main

if __name__ == "__main__":
    main(prog_name="breastdce")

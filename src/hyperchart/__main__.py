"""`python -m hyperchart`."""

from hyperchart._cli import main

if __name__ == "__main__":
    main()

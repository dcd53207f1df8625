"""The script that spark-submit runs. It has a folder to itself, because Python puts that folder on the import path."""

from pipeline.cli.main import main

if __name__ == "__main__":
    main()

"""The type of a setting that names a file or a folder, on a local disk or by a URI."""

from typing import Annotated

from pydantic import AfterValidator

from pipeline.files.spelling import spelled_out

Location = Annotated[str, AfterValidator(spelled_out)]

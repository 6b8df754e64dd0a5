"""`python -m icp_registration` is the `icp` command."""

import sys

from icp_registration.cli.main import main

sys.exit(main())

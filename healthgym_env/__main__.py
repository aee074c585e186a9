import sys

from healthgym_env.cli import main

sys.exit(main())

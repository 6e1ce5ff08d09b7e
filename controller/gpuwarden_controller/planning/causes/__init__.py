"""Why a GPU should be out: faults, holds, maintenance and releases."""

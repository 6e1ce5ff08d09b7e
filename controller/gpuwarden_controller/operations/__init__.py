"""What operators can ask and do. The HTTP API and the commands are two doors to this code.

Nothing here makes a rule: a hold or a release is an edit of a GPUQuarantine's spec, which the
leader then plans like any other change.
"""

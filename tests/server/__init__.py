import pytest

pytest.register_assert_rewrite("server.protocols", "server.serving")

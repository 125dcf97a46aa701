"""Text that would run, load something or break out of its place if a page took it for markup."""

HOSTILE = "</textarea></pre>\"'><script>alert(1)</script><img src=/hostile onerror=alert(2)>{{ 7 * 7 }}"

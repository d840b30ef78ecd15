#!/bin/sh
# Runs in the jail, then becomes the browser. Chromium does not read SSL_CERT_FILE: it takes further
# authorities only from an NSS database in its home.
if [ -s "${SSL_CERT_FILE-}" ] && command -v certutil >/dev/null; then
    database=$HOME/.pki/nssdb
    mkdir -p "$database"
    csplit --quiet --elide-empty-files --prefix "$database/pem" "$SSL_CERT_FILE" '/-BEGIN CERTIFICATE-/' '{*}'
    grep --files-with-matches 'BEGIN CERTIFICATE' "$database"/pem* | sed 's|.*|-A -t C,, -a -n & -i &|' |
        certutil -B -d "sql:$database" -i /dev/stdin
fi
# DevTools cannot delete a download. The server reads each within a call, and this frees its memory later.
while sleep 60; do find /tmp/errand-downloads -type f -mmin +10 -delete; done >/dev/null 2>&1 3>&- 4>&- &
exec "$@"

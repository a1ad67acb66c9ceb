#!/bin/sh
# An agent's job: use an API, then install a dependency.

echo "My token is $API_TOKEN"
echo "The API says: $(curl -sS -H "Authorization: Bearer $API_TOKEN" https://api.test/user)"

echo "Installing a dependency..."
./postinstall.py

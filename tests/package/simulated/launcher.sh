# In the place of ccache: leaves a list of the commands that it has run.
echo "$@" >>launched.txt
exec "$@"

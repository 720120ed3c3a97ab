@echo off
rem Sets up .venv if need be, then runs labkit. Try run demo, run lab or run test.
setlocal
set "LAUNCH="
set "RECENT=import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))"
if defined PYTHON "%PYTHON%" -c "%RECENT%" >nul 2>nul && set LAUNCH="%PYTHON%"
if not defined LAUNCH python -c "%RECENT%" >nul 2>nul && set "LAUNCH=python"
for %%v in (3.14 3.13 3.12 3.11) do if not defined LAUNCH py -%%v -c "%RECENT%" >nul 2>nul && set "LAUNCH=py -%%v"
if not defined LAUNCH (
    echo labkit needs Python 3.11 to 3.14. Install it, or set PYTHON to the path of yours. 1>&2
    exit /b 1
)
%LAUNCH% "%~dp0scripts\run.py" %*
exit /b %errorlevel%

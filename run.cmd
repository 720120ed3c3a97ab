@echo off
rem Sets up .venv if need be, then runs labkit. Try run demo, run lab or run test.
setlocal
set "LAUNCH="
set "SCRIPT=%~dp0scripts\run.py"
rem Under pyenv-win, python is a batch file. Without "call" it would not come back here, and it would misread quoted code.
if defined PYTHON call "%PYTHON%" "%SCRIPT%" --probe >nul 2>nul && set LAUNCH="%PYTHON%"
if not defined LAUNCH call python "%SCRIPT%" --probe >nul 2>nul && set "LAUNCH=python"
for %%v in (3.14 3.13 3.12 3.11) do if not defined LAUNCH call py -%%v "%SCRIPT%" --probe >nul 2>nul && set "LAUNCH=py -%%v"
if not defined LAUNCH (
    echo labkit needs Python 3.11 to 3.14. Install it, or set PYTHON to the path of yours. 1>&2
    exit /b 1
)
rem This need not come back, and "call" would expand the user's arguments a second time.
%LAUNCH% "%SCRIPT%" %*
exit /b %errorlevel%

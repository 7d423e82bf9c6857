// Tabs and dividers. Each works with the pointer and with the keyboard.
const ARROWS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function setUpTabs(list, onShown) {
  const tabs = [...list.querySelectorAll("[role=tab]:not([hidden])")];
  const choose = (chosen) => {
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      const panel = document.getElementById(tab.getAttribute("aria-controls"));
      if (panel) panel.hidden = tab !== chosen;
    }
    onShown(chosen);
  };
  tabs.forEach((tab, index) => {
    tab.onclick = () => choose(tab);
    tab.onkeydown = ({ key }) => {
      if (!(key in ARROWS)) return;
      const next = tabs.at((index + ARROWS[key]) % tabs.length);
      choose(next);
      next.focus();
      return false;
    };
  });
}

// The divider sets --share, the percentage of its parent that goes to the pane before it.
export function setUpDivider(divider) {
  const parent = divider.parentElement;
  const set = (share) => {
    share = Math.round(Math.max(10, Math.min(share, 85)));
    parent.style.setProperty("--share", share);
    divider.setAttribute("aria-valuenow", share);
  };
  const share = () => Number(getComputedStyle(parent).getPropertyValue("--share"));
  divider.setAttribute("aria-valuenow", share());
  divider.onkeydown = ({ key }) => {
    if (key in ARROWS) set(share() + 5 * ARROWS[key]);
  };
  divider.onpointerdown = (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = ({ pointerId, clientX, clientY }) => {
    if (!divider.hasPointerCapture(pointerId)) return;
    const box = parent.getBoundingClientRect();
    const upright = divider.offsetHeight > divider.offsetWidth;
    set(100 * (upright ? (clientX - box.left) / box.width : (clientY - box.top) / box.height));
  };
}
